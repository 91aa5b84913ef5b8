#include "core/ops/recurrent.h"

#include <math.h>
#include <string.h>

#include "core/ops/dense.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const int *dims = op->in[RECURRENT_X]->shape.dims, units = tensor_width(op->in[RECURRENT_WEIGHT]);
    out[RECURRENT_Y] = (Tensor){DIMS(dims[0], dims[1], units), op->in[RECURRENT_X]->dtype};
    if (op->training) {
        out[RECURRENT_CELLS] = (Tensor){DIMS(dims[0], dims[1], (recurrent_gates(op) + 1) * units)};
        out[RECURRENT_EARLIER_H] = out[RECURRENT_Y];
    }
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = forward->type == &lstm_op ? &lstm_backward_op : &gru_backward_op,
                .attributes = forward->attributes,
                .in = {[RECURRENT_BACKWARD_DY] = output_gradient,
                       [RECURRENT_WEIGHT] = forward->in[RECURRENT_WEIGHT],
                       [RECURRENT_BACKWARD_CELLS] = forward->out[RECURRENT_CELLS],
                       [RECURRENT_LENGTHS] = forward->in[RECURRENT_LENGTHS],
                       [RECURRENT_BACKWARD_EARLIER_H] = forward->out[RECURRENT_EARLIER_H]}};
}

static bool is_backward(const Op *op) {
    return !op->type->gradient;
}

static double flops(const Op *op) {
    int products = 1 + (is_backward(op) && op->out[RECURRENT_WEIGHT]);
    return 2.0 * products * (double)tensor_rows(op->in[0]) * (double)tensor_count(op->in[RECURRENT_WEIGHT]);
}

// The reference kernels keep their state on the stack, which is enough for the samples below.
enum { MOST_SAMPLED_UNITS = 256 };

// One sample on its way through a reference kernel: its h and c, or their gradients.
typedef struct {
    const Operands *data;
    WeightMask mask;
    bool reverse;
    int64_t sample, time, length, units, gates;
    double h[MOST_SAMPLED_UNITS], c[MOST_SAMPLED_UNITS];
} Walk;

static Walk walk_of(const Op *op, const Operands *data, int64_t sample) {
    const RecurrentAttributes *recurrent = op->attributes;
    const int32_t *lengths = data->in[RECURRENT_LENGTHS], time = op->in[0]->shape.dims[1];
    return (Walk){.data = data,
                  .mask = weight_mask(recurrent->dropout, op->training, data->step),
                  .reverse = recurrent->reverse,
                  .sample = sample,
                  .time = time,
                  .length = lengths ? lengths[sample] : time,
                  .units = tensor_width(op->in[RECURRENT_WEIGHT]),
                  .gates = recurrent_gates(op)};
}

static double sigmoid(double x) {
    return activation_value((Activation){ACTIVATION_SIGMOID}, x);
}

// These two fill in a unit's cell from its values of x and of weight * h + bias, and return its next h.
static double lstm_cell(Walk *walk, int64_t unit, const double *x, const double *sums, double *cell) {
    for (int gate = 0; gate < LSTM_GATES; gate++)
        cell[gate] = (gate == GATE_CANDIDATE ? tanh : sigmoid)(x[gate] + sums[gate]);
    cell[CELL_EARLIER_C] = walk->c[unit];
    walk->c[unit] = cell[GATE_FORGET] * walk->c[unit] + cell[GATE_INPUT] * cell[GATE_CANDIDATE];
    return cell[GATE_OUTPUT] * tanh(walk->c[unit]);
}

static double gru_cell(Walk *walk, int64_t unit, const double *x, const double *sums, double *cell) {
    cell[GATE_RESET] = sigmoid(x[GATE_RESET] + sums[GATE_RESET]);
    cell[GATE_UPDATE] = sigmoid(x[GATE_UPDATE] + sums[GATE_UPDATE]);
    cell[GATE_NEW] = tanh(x[GATE_NEW] + cell[GATE_RESET] * sums[GATE_NEW]);
    cell[CELL_NEW_SUM] = sums[GATE_NEW];
    return (1 - cell[GATE_UPDATE]) * cell[GATE_NEW] + cell[GATE_UPDATE] * walk->h[unit];
}

static void step_forward(Walk *walk, int64_t step) {
    const int64_t units = walk->units, gates = walk->gates,
                  row = recurrent_row(walk->reverse, walk->sample, walk->time, walk->length, step);
    const Operands *data = walk->data;
    const double *x = data->in[RECURRENT_X], *weight = data->in[RECURRENT_WEIGHT],
                 *bias = data->in[RECURRENT_BIAS];
    double *y = data->out[RECURRENT_Y], *cells = data->out[RECURRENT_CELLS],
           *earlier_h = data->out[RECURRENT_EARLIER_H];
    for (int64_t unit = 0; unit < units; unit++) {
        double inputs[LSTM_GATES] = {0}, sums[LSTM_GATES] = {0}, cell[LSTM_VALUES] = {0};
        for (int gate = 0; gate < gates; gate++) {
            int64_t line = gate * units + unit;
            inputs[gate] = x[row * gates * units + line];
            sums[gate] = bias[line];
            for (int64_t i = 0; i < units; i++)
                sums[gate] +=
                    weight[line * units + i] * mask_factor(walk->mask, line * units + i) * walk->h[i];
        }
        y[row * units + unit] = (gates == LSTM_GATES ? lstm_cell : gru_cell)(walk, unit, inputs, sums, cell);
        for (int i = 0; cells && i <= gates; i++)
            cells[(row * (gates + 1) + i) * units + unit] = cell[i];
    }
    for (int64_t unit = 0; unit < units; unit++) {
        if (earlier_h)
            earlier_h[row * units + unit] = walk->h[unit];
        walk->h[unit] = y[row * units + unit];
    }
}

static void forward(const Op *op, const Operands *data) {
    double *carried = data->in[RECURRENT_CARRIED];
    for (int64_t sample = 0; sample < op->in[RECURRENT_X]->shape.dims[0]; sample++) {
        Walk walk = walk_of(op, data, sample);
        const int64_t states = recurrent_states(walk.gates),
                      first = (data->step->first_sample + sample) * states;
        const size_t bytes = (size_t)walk.units * sizeof *carried;
        for (int i = 0; carried && data->step->continues && i < states; i++)
            memcpy(i ? walk.c : walk.h, carried + (first + i) * walk.units, bytes);
        for (int64_t step = 0; step < walk.length; step++)
            step_forward(&walk, step);
        for (int i = 0; carried && i < states; i++)
            memcpy(carried + (first + i) * walk.units, i ? walk.c : walk.h, bytes);
    }
}

// These two give a row's gradients of weight * h + bias and of x. Of the gradient of h, they leave only what
// does not pass through the weight.
static void lstm_slopes(Walk *walk, int64_t row, double *slopes, double *dx) {
    const int64_t units = walk->units;
    const double *dy = walk->data->in[RECURRENT_BACKWARD_DY],
                 *cells = walk->data->in[RECURRENT_BACKWARD_CELLS];
    for (int64_t unit = 0; unit < units; unit++) {
        const double *cell = cells + row * LSTM_VALUES * units + unit;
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
    memcpy(dx, slopes, (size_t)(LSTM_GATES * units) * sizeof *dx);
}

static void gru_slopes(Walk *walk, int64_t row, double *slopes, double *dx) {
    const int64_t units = walk->units;
    const double *dy = walk->data->in[RECURRENT_BACKWARD_DY],
                 *cells = walk->data->in[RECURRENT_BACKWARD_CELLS];
    const double *earlier_h = walk->data->in[RECURRENT_BACKWARD_EARLIER_H];
    for (int64_t unit = 0; unit < units; unit++) {
        const double *cell = cells + row * GRU_VALUES * units + unit;
        double r = cell[GATE_RESET * units], z = cell[GATE_UPDATE * units], n = cell[GATE_NEW * units];
        double dh = walk->h[unit] + dy[row * units + unit], dn = dh * (1 - z) * (1 - n * n);
        dx[GATE_RESET * units + unit] = dn * cell[CELL_NEW_SUM * units] * r * (1 - r);
        dx[GATE_UPDATE * units + unit] = dh * (earlier_h[row * units + unit] - n) * z * (1 - z);
        dx[GATE_NEW * units + unit] = dn;
        for (int gate = 0; gate < GRU_GATES; gate++)
            slopes[gate * units + unit] = dx[gate * units + unit] * (gate == GATE_NEW ? r : 1);
        walk->h[unit] = dh * z;
    }
}

static void step_backward(Walk *walk, int64_t step) {
    const int64_t units = walk->units,
                  row = recurrent_row(walk->reverse, walk->sample, walk->time, walk->length, step);
    const Operands *data = walk->data;
    const double *weight = data->in[RECURRENT_WEIGHT], *earlier_h = data->in[RECURRENT_BACKWARD_EARLIER_H];
    double *dx = data->out[RECURRENT_X], *dweight = data->out[RECURRENT_WEIGHT],
           *dbias = data->out[RECURRENT_BIAS];
    double slopes[LSTM_GATES * MOST_SAMPLED_UNITS] = {0}, input_slopes[COUNT_OF(slopes)] = {0};
    (walk->gates == LSTM_GATES ? lstm_slopes : gru_slopes)(walk, row, slopes, input_slopes);
    for (int64_t line = 0; line < walk->gates * units; line++) {
        for (int64_t i = 0; i < units; i++) {
            double slope = slopes[line] * mask_factor(walk->mask, line * units + i);
            walk->h[i] += slope * weight[line * units + i];
            if (dweight)
                dweight[line * units + i] += slope * earlier_h[row * units + i];
        }
        if (dx)
            dx[row * walk->gates * units + line] = input_slopes[line];
        if (dbias)
            dbias[line] += slopes[line];
    }
}

static void backward(const Op *op, const Operands *data) {
    for (int64_t sample = 0; sample < op->in[RECURRENT_BACKWARD_DY]->shape.dims[0]; sample++) {
        Walk walk = walk_of(op, data, sample);
        for (int64_t step = walk.length - 1; step >= 0; step--)
            step_backward(&walk, step);
    }
}

static Interval domain(const Op *op, int slot) {
    return slot == RECURRENT_LENGTHS                             ? lengths_domain(op->in[0])
           : is_backward(op) && slot == RECURRENT_BACKWARD_CELLS ? (Interval){0, 1}
                                                                 : (Interval){0};
}

static ShortText describe(const Op *op) {
    const RecurrentAttributes *recurrent = op->attributes;
    return format_short("%s%s", recurrent->reverse ? "reverse" : "onward",
                        recurrent->dropout.rate > 0 ? ", dropout" : "");
}

// A weight or a bias with ONNX's order of gates, and its leading axis for the one direction.
static const char *gates_to_onnx(Onnx *onnx, const Op *op, const Tensor *parameter) {
    const int *dims = parameter->shape.dims;
    const char *gates =
        ONNX_NODE(onnx, "Reshape", {onnx_input(onnx, parameter), ONNX_LIST(onnx, recurrent_gates(op), -1)});
    gates = ONNX_NODE(onnx, "Gather",
                      {gates, op->type == &lstm_op
                                  ? ONNX_LIST(onnx, GATE_INPUT, GATE_OUTPUT, GATE_FORGET, GATE_CANDIDATE)
                                  : ONNX_LIST(onnx, GATE_UPDATE, GATE_RESET, GATE_NEW)});
    return ONNX_NODE(onnx, "Reshape",
                     {gates, parameter->shape.rank == 2 ? ONNX_LIST(onnx, 1, dims[0], dims[1])
                                                        : ONNX_LIST(onnx, 1, dims[0])});
}

// ONNX's node does the projection too, and has time as its first axis.
static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const Op *projection = op - 1;
    const char *x = onnx_input(onnx, projection->in[LINEAR_X]);
    OnnxNode node = {
        op->type == &lstm_op ? "LSTM" : "GRU",
        .attributes = {ONNX_INT("hidden_size", tensor_width(op->out[RECURRENT_Y])),
                       ONNX_TEXT("direction", ((const RecurrentAttributes *)op->attributes)->reverse
                                                  ? "reverse"
                                                  : "forward")}};
    if (op->type == &gru_op)
        node.attributes[2] = ONNX_INT("linear_before_reset", 1);
    node.inputs[0] = ONNX_NODE(onnx, "Transpose", {x}, {ONNX_INTS("perm", 1, 0, 2)});
    node.inputs[1] = gates_to_onnx(onnx, op, projection->in[LINEAR_WEIGHT]);
    node.inputs[2] = gates_to_onnx(onnx, op, op->in[RECURRENT_WEIGHT]);
    const char *input_bias = gates_to_onnx(onnx, op, projection->in[LINEAR_BIAS]);
    node.inputs[3] = ONNX_NODE(onnx, "Concat", {input_bias, gates_to_onnx(onnx, op, op->in[RECURRENT_BIAS])},
                               {ONNX_INT("axis", 1)});
    node.inputs[4] = op->in[RECURRENT_LENGTHS] ? onnx_cast(onnx, onnx_lengths(onnx), DTYPE_I32) : NULL;
    const char *y = onnx_node(onnx, &node); // [time, 1, N, units]
    // OpenVINO mixes up the samples if the Squeeze comes first.
    y = ONNX_NODE(onnx, "Transpose", {y}, {ONNX_INTS("perm", 2, 1, 0, 3)});
    return onnx_usual(op->out[RECURRENT_Y], ONNX_NODE(onnx, "Squeeze", {y, ONNX_LIST(onnx, 1)}));
}

// Small weights, as in a model: large ones would blow up each step's rounding.
#define WHOLE(gates, samples, time, units)                                                                  \
    {DIMS(samples, time, (gates) * (units))}, {DIMS((gates) * (units), units), .low = -0.15, .high = 0.15}, \
    {                                                                                                       \
        DIMS((gates) * (units))                                                                             \
    }
#define PADDED(gates, samples, time, units)     \
    WHOLE(gates, samples, time, units), {       \
        DIMS(samples), DTYPE_I32, 1, (time) + 1 \
    }

static const OpSample lstm_samples[] = {
    {&(RecurrentAttributes){0}, {WHOLE(LSTM_GATES, 1, 2, 1)}},
    {&(RecurrentAttributes){0}, {WHOLE(LSTM_GATES, 3, 7, 13)}},
    {&(RecurrentAttributes){true}, {WHOLE(LSTM_GATES, 2, 5, 16)}},
    {&(RecurrentAttributes){true, {0.3F, 1}}, {PADDED(LSTM_GATES, 19, 9, 40)}},
    {&(RecurrentAttributes){false, {0.5F, 2}}, {PADDED(LSTM_GATES, 17, 4, 150), {DIMS(21, 2, 150)}}},
    {&(RecurrentAttributes){0}, {WHOLE(LSTM_GATES, 5, 3, 200), [RECURRENT_CARRIED] = {DIMS(8, 2, 200)}}},
    {&(RecurrentAttributes){true, {0.5F, 3}}, {PADDED(LSTM_GATES, 6, 8, 21)}, .evaluating = true},
    {&(RecurrentAttributes){0},
     {WHOLE(LSTM_GATES, 2, 4, 8), [RECURRENT_CARRIED] = {DIMS(6, 2, 8)}},
     .evaluating = true},
};

const OpType lstm_op = {
    .name = "lstm",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .flops = flops,
    .onnx = to_onnx,
    OP_SAMPLES(lstm_samples),
    .onnx_covers_previous = true,
    .domain = domain,
    .describe = describe,
    .rewrites = SLOT(RECURRENT_CARRIED),
};

const OpType lstm_backward_op = {
    .name = "lstm_backward",
    .reference = backward,
    .flops = flops,
    .domain = domain,
    .describe = describe,
};

static const OpSample gru_samples[] = {
    {&(RecurrentAttributes){0}, {WHOLE(GRU_GATES, 1, 2, 1)}},
    {&(RecurrentAttributes){0}, {WHOLE(GRU_GATES, 3, 7, 13)}},
    {&(RecurrentAttributes){true, {0.3F, 1}}, {PADDED(GRU_GATES, 19, 9, 40)}},
    {&(RecurrentAttributes){false, {0.5F, 2}}, {PADDED(GRU_GATES, 9, 4, 70), {DIMS(13, 1, 70)}}},
    {&(RecurrentAttributes){0}, {WHOLE(GRU_GATES, 5, 3, 200), [RECURRENT_CARRIED] = {DIMS(8, 1, 200)}}},
    {&(RecurrentAttributes){true, {0.5F, 2}}, {PADDED(GRU_GATES, 21, 7, 130)}},
    {&(RecurrentAttributes){true, {0.5F, 3}}, {PADDED(GRU_GATES, 6, 8, 21)}, .evaluating = true},
};

const OpType gru_op = {
    .name = "gru",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .flops = flops,
    .onnx = to_onnx,
    OP_SAMPLES(gru_samples),
    .onnx_covers_previous = true,
    .domain = domain,
    .describe = describe,
    .rewrites = SLOT(RECURRENT_CARRIED),
};

const OpType gru_backward_op = {
    .name = "gru_backward",
    .reference = backward,
    .flops = flops,
    .domain = domain,
    .describe = describe,
};
