#include "core/ops/lstm.h"

#include <math.h>

#include "core/ops/dense.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const int *dims = op->in[LSTM_X]->shape.dims, units = tensor_width(op->in[LSTM_WEIGHT]);
    out[LSTM_Y] = (Tensor){DIMS(dims[0], dims[1], units), op->in[LSTM_X]->dtype};
    if (op->training) {
        out[LSTM_CELLS] = (Tensor){DIMS(dims[0], dims[1], CELL_VALUES * units)};
        out[LSTM_EARLIER_H] = out[LSTM_Y];
    }
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &lstm_backward_op,
                .attributes = forward->attributes,
                .in = {[LSTM_BACKWARD_DY] = output_gradient,
                       [LSTM_WEIGHT] = forward->in[LSTM_WEIGHT],
                       [LSTM_BACKWARD_CELLS] = forward->out[LSTM_CELLS],
                       [LSTM_LENGTHS] = forward->in[LSTM_LENGTHS],
                       [LSTM_BACKWARD_EARLIER_H] = forward->out[LSTM_EARLIER_H]}};
}

static double flops(const Op *op) {
    int products = 1 + (op->type == &lstm_backward_op && op->out[LSTM_WEIGHT]);
    return 2.0 * products * (double)tensor_rows(op->in[0]) * (double)tensor_count(op->in[LSTM_WEIGHT]);
}

// The reference kernels keep their state on the stack, which is enough for the samples below.
enum { MOST_SAMPLED_UNITS = 256 };

// One sample on its way through a reference kernel: its h and c, or their gradients.
typedef struct {
    const Operands *data;
    WeightMask mask;
    bool reverse;
    int64_t sample, time, length, units;
    double h[MOST_SAMPLED_UNITS], c[MOST_SAMPLED_UNITS];
} Walk;

static Walk walk_of(const Op *op, const Operands *data, int64_t sample) {
    const LstmAttributes *lstm = op->attributes;
    const int32_t *lengths = data->in[LSTM_LENGTHS], time = op->in[0]->shape.dims[1];
    return (Walk){.data = data,
                  .mask = weight_mask(lstm->dropout, op->training, data->step),
                  .reverse = lstm->reverse,
                  .sample = sample,
                  .time = time,
                  .length = lengths ? lengths[sample] : time,
                  .units = tensor_width(op->in[LSTM_WEIGHT])};
}

static void step_forward(Walk *walk, int64_t step) {
    const int64_t units = walk->units,
                  row = lstm_row(walk->reverse, walk->sample, walk->time, walk->length, step);
    const Operands *data = walk->data;
    const double *x = data->in[LSTM_X], *weight = data->in[LSTM_WEIGHT], *bias = data->in[LSTM_BIAS];
    double *y = data->out[LSTM_Y], *cells = data->out[LSTM_CELLS], *earlier_h = data->out[LSTM_EARLIER_H];
    for (int64_t unit = 0; unit < units; unit++) {
        double cell[CELL_VALUES] = {[CELL_EARLIER_C] = walk->c[unit]};
        for (int gate = 0; gate < GATES; gate++) {
            int64_t line = gate * units + unit;
            double sum = x[row * GATES * units + line] + bias[line];
            for (int64_t i = 0; i < units; i++)
                sum += weight[line * units + i] * mask_factor(walk->mask, line * units + i) * walk->h[i];
            cell[gate] = gate == GATE_CANDIDATE ? tanh(sum) : 1 / (1 + exp(-sum));
        }
        walk->c[unit] = cell[GATE_FORGET] * walk->c[unit] + cell[GATE_INPUT] * cell[GATE_CANDIDATE];
        y[row * units + unit] = cell[GATE_OUTPUT] * tanh(walk->c[unit]);
        for (int i = 0; cells && i < CELL_VALUES; i++)
            cells[(row * CELL_VALUES + i) * units + unit] = cell[i];
    }
    for (int64_t unit = 0; unit < units; unit++) {
        if (earlier_h)
            earlier_h[row * units + unit] = walk->h[unit];
        walk->h[unit] = y[row * units + unit];
    }
}

static void forward(const Op *op, const Operands *data) {
    double *carried = data->in[LSTM_CARRIED];
    for (int64_t sample = 0; sample < op->in[LSTM_X]->shape.dims[0]; sample++) {
        Walk walk = walk_of(op, data, sample);
        const int64_t h_at = (data->step->first_sample + sample) * 2 * walk.units, c_at = h_at + walk.units;
        for (int64_t unit = 0; carried && data->step->continues && unit < walk.units; unit++) {
            walk.h[unit] = carried[h_at + unit];
            walk.c[unit] = carried[c_at + unit];
        }
        for (int64_t step = 0; step < walk.length; step++)
            step_forward(&walk, step);
        for (int64_t unit = 0; carried && unit < walk.units; unit++) {
            carried[h_at + unit] = walk.h[unit];
            carried[c_at + unit] = walk.c[unit];
        }
    }
}

// The gradients of a row's sums, before the sigmoids and the tanh. It uses up the gradient of h.
static void gate_slopes(Walk *walk, int64_t row, double *slopes) {
    const int64_t units = walk->units;
    const double *dy = walk->data->in[LSTM_BACKWARD_DY], *cells = walk->data->in[LSTM_BACKWARD_CELLS];
    for (int64_t unit = 0; unit < units; unit++) {
        const double *cell = cells + row * CELL_VALUES * units + unit;
        double i = cell[GATE_INPUT * units], f = cell[GATE_FORGET * units], g = cell[GATE_CANDIDATE * units],
               o = cell[GATE_OUTPUT * units], earlier_c = cell[CELL_EARLIER_C * units];
        double squashed = tanh(f * earlier_c + i * g), dh = walk->h[unit] + dy[row * units + unit];
        double dc = walk->c[unit] + dh * o * (1 - squashed * squashed);
        slopes[GATE_INPUT * units + unit] = dc * g * i * (1 - i);
        slopes[GATE_FORGET * units + unit] = dc * earlier_c * f * (1 - f);
        slopes[GATE_CANDIDATE * units + unit] = dc * i * (1 - g * g);
        slopes[GATE_OUTPUT * units + unit] = dh * squashed * o * (1 - o);
        walk->c[unit] = dc * f;
        walk->h[unit] = 0;
    }
}

static void step_backward(Walk *walk, int64_t step) {
    const int64_t units = walk->units,
                  row = lstm_row(walk->reverse, walk->sample, walk->time, walk->length, step);
    const Operands *data = walk->data;
    const double *weight = data->in[LSTM_WEIGHT], *earlier_h = data->in[LSTM_BACKWARD_EARLIER_H];
    double *dx = data->out[LSTM_X], *dweight = data->out[LSTM_WEIGHT], *dbias = data->out[LSTM_BIAS];
    double slopes[GATES * MOST_SAMPLED_UNITS] = {0};
    gate_slopes(walk, row, slopes);
    for (int64_t line = 0; line < GATES * units; line++) {
        for (int64_t i = 0; i < units; i++) {
            double slope = slopes[line] * mask_factor(walk->mask, line * units + i);
            walk->h[i] += slope * weight[line * units + i];
            if (dweight)
                dweight[line * units + i] += slope * earlier_h[row * units + i];
        }
        if (dx)
            dx[row * GATES * units + line] = slopes[line];
        if (dbias)
            dbias[line] += slopes[line];
    }
}

static void backward(const Op *op, const Operands *data) {
    for (int64_t sample = 0; sample < op->in[LSTM_BACKWARD_DY]->shape.dims[0]; sample++) {
        Walk walk = walk_of(op, data, sample);
        for (int64_t step = walk.length - 1; step >= 0; step--)
            step_backward(&walk, step);
    }
}

static Interval domain(const Op *op, int slot) {
    return slot == LSTM_LENGTHS                                           ? lengths_domain(op->in[0])
           : op->type == &lstm_backward_op && slot == LSTM_BACKWARD_CELLS ? (Interval){0, 1}
                                                                          : (Interval){0};
}

static ShortText describe(const Op *op) {
    const LstmAttributes *lstm = op->attributes;
    return format_short("%s%s", lstm->reverse ? "reverse" : "onward",
                        lstm->dropout.rate > 0 ? ", dropout" : "");
}

// A weight or a bias with ONNX's order of gates, and its leading axis for the one direction.
static const char *gates_to_onnx(Onnx *onnx, const Tensor *parameter) {
    const int *dims = parameter->shape.dims;
    const char *gates = ONNX_NODE(onnx, "Reshape", {onnx_input(onnx, parameter), ONNX_LIST(onnx, GATES, -1)});
    gates = ONNX_NODE(onnx, "Gather",
                      {gates, ONNX_LIST(onnx, GATE_INPUT, GATE_OUTPUT, GATE_FORGET, GATE_CANDIDATE)});
    return ONNX_NODE(onnx, "Reshape",
                     {gates, parameter->shape.rank == 2 ? ONNX_LIST(onnx, 1, dims[0], dims[1])
                                                        : ONNX_LIST(onnx, 1, dims[0])});
}

// ONNX's LSTM does the projection too, and has time as its first axis.
static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const Op *projection = op - 1;
    const char *x = onnx_input(onnx, projection->in[LINEAR_X]);
    OnnxNode node = {
        "LSTM",
        .attributes = {ONNX_INT("hidden_size", tensor_width(op->out[LSTM_Y])),
                       ONNX_TEXT("direction",
                                 ((const LstmAttributes *)op->attributes)->reverse ? "reverse" : "forward")}};
    node.inputs[0] = ONNX_NODE(onnx, "Transpose", {x}, {ONNX_INTS("perm", 1, 0, 2)});
    node.inputs[1] = gates_to_onnx(onnx, projection->in[LINEAR_WEIGHT]);
    node.inputs[2] = gates_to_onnx(onnx, op->in[LSTM_WEIGHT]);
    const char *input_bias = gates_to_onnx(onnx, projection->in[LINEAR_BIAS]);
    node.inputs[3] = ONNX_NODE(onnx, "Concat", {input_bias, gates_to_onnx(onnx, op->in[LSTM_BIAS])},
                               {ONNX_INT("axis", 1)});
    node.inputs[4] = op->in[LSTM_LENGTHS] ? onnx_cast(onnx, onnx_lengths(onnx), DTYPE_I32) : NULL;
    const char *y = onnx_node(onnx, &node); // [time, 1, N, units]
    // OpenVINO mixes up the samples if the Squeeze comes first.
    y = ONNX_NODE(onnx, "Transpose", {y}, {ONNX_INTS("perm", 2, 1, 0, 3)});
    return onnx_usual(op->out[LSTM_Y], ONNX_NODE(onnx, "Squeeze", {y, ONNX_LIST(onnx, 1)}));
}

// Small weights, as in a model: large ones would blow up each step's rounding.
#define LSTM(samples, time, units)                                                                        \
    {DIMS(samples, time, GATES * (units))}, {DIMS(GATES * (units), units), .low = -0.15, .high = 0.15}, { \
        DIMS(GATES *(units))                                                                              \
    }
#define PADDED(samples, time, units)            \
    LSTM(samples, time, units), {               \
        DIMS(samples), DTYPE_I32, 1, (time) + 1 \
    }

static const OpSample samples[] = {
    {&(LstmAttributes){0}, {LSTM(1, 2, 1)}},
    {&(LstmAttributes){0}, {LSTM(3, 7, 13)}},
    {&(LstmAttributes){true}, {LSTM(2, 5, 16)}},
    {&(LstmAttributes){true, {0.3F, 1}}, {PADDED(19, 9, 40)}},
    {&(LstmAttributes){false, {0.5F, 2}}, {PADDED(17, 4, 150), {DIMS(21, 2, 150)}}},
    {&(LstmAttributes){0}, {LSTM(5, 3, 200), [LSTM_CARRIED] = {DIMS(8, 2, 200)}}},
    {&(LstmAttributes){true, {0.5F, 3}}, {PADDED(6, 8, 21)}, .evaluating = true},
    {&(LstmAttributes){0}, {LSTM(2, 4, 8), [LSTM_CARRIED] = {DIMS(6, 2, 8)}}, .evaluating = true},
};

const OpType lstm_op = {
    .name = "lstm",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .flops = flops,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .onnx_covers_previous = true,
    .domain = domain,
    .describe = describe,
    .rewrites = SLOT(LSTM_CARRIED),
};

const OpType lstm_backward_op = {
    .name = "lstm_backward",
    .reference = backward,
    .flops = flops,
    .domain = domain,
    .describe = describe,
};
