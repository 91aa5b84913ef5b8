#include "kernels/cpu/simd/column_sums.h"
#include "kernels/cpu/simd/matmul.h"
#include "kernels/cpu/simd/recurrence.h"

// Slopes are the gradients of the gates' sums, and so of x too.
typedef struct {
    Recurrence recurrence;
    Matmul weight;
    ColumnSums bias;
    int64_t stride, slopes_stride; // between places
    // In the workspace:
    int64_t packed;    // [panels, GATES * units, PANEL], and later the weight's gradient before its mask
    int64_t slopes[2]; // [places, GATES * units], of the latest even step and odd step
    int64_t dh, dc;    // [places, units]
    int64_t dx;        // where the op has no such output
} Plan;

typedef struct {
    const Plan *plan;
    const Operands *data;
    float *workspace, *dx;
    const Member *members;
    WeightMask mask;
    bool reverse, accumulate;
} Backward;

static bool prepare(CpuCall *call) {
    const Tensor *dy = call->op->in[LSTM_BACKWARD_DY];
    const int64_t units = tensor_width(dy), rows = tensor_rows(dy), panels = divide_up(units, PANEL);
    Plan plan = {recurrence_plan(call, panels), .stride = state_stride(units),
                 .slopes_stride = state_stride(GATES * units)};
    const int64_t samples = plan.recurrence.samples;
    plan.weight = matmul_plan(call, GATES * units, units, rows, false);
    plan.bias = column_sums_plan(call, rows, GATES * units);
    plan.packed = workspace_reserve(call, panels * GATES * units * PANEL);
    plan.slopes[0] = workspace_reserve(call, samples * plan.slopes_stride);
    plan.slopes[1] = workspace_reserve(call, samples * plan.slopes_stride);
    plan.dh = workspace_reserve(call, samples * plan.stride);
    plan.dc = workspace_reserve(call, samples * plan.stride);
    plan.dx = workspace_reserve(call, call->op->out[LSTM_X] ? 0 : rows * GATES * units);
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

// A block is one gate's share of a panel: [units, PANEL].
static void pack_block(const Backward *all, int64_t block) {
    const int64_t units = all->plan->recurrence.units, column = block / GATES * PANEL,
                  count = min64(PANEL, units - column);
    const float *weight = all->data->in[LSTM_WEIGHT];
    const WeightMask mask = all->mask;
    float *packed = all->workspace + all->plan->packed + block * units * PANEL;
    for (int64_t line = 0; line < units; line++)
        for (int64_t i = 0; i < count; i += LANES) {
            const int64_t at = (block % GATES * units + line) * units + column + i;
            Vec values = load_some(weight + at, first_lanes(count - i));
            store(packed + line * PANEL + i, mask.threshold ? values * mask_factors(mask, at, 1) : values);
        }
}

static void set_up(const void *context, int64_t index, int thread) {
    (void)thread;
    const Backward *all = context;
    const Plan *plan = all->plan;
    const int64_t place = index - GATES * plan->recurrence.panels;
    if (place < 0) {
        pack_block(all, index);
        return;
    }
    memset(all->workspace + plan->dh + place * plan->stride, 0, (size_t)plan->stride * sizeof(float));
    memset(all->workspace + plan->dc + place * plan->stride, 0, (size_t)plan->stride * sizeof(float));
    recurrence_clear_padding(&plan->recurrence, all->members[place], all->dx, GATES * plan->recurrence.units);
}

// One sample at one step.
typedef struct {
    int64_t units;
    const float *dy, *dh, *cells;
    float *dc, *slopes, *dx;
} Cells;

SPECIALISED void differentiate_cells(Cells at, int64_t unit, Lanes lanes) {
    Vec cell[CELL_VALUES];
    UNROLLED
    for (int64_t i = 0; i < CELL_VALUES; i++)
        cell[i] = load_some(at.cells + i * at.units + unit, lanes);
    const Vec i = cell[GATE_INPUT], f = cell[GATE_FORGET], g = cell[GATE_CANDIDATE], o = cell[GATE_OUTPUT];
    const Vec squashed = vec_tanh(f * cell[CELL_EARLIER_C] + i * g);
    const Vec dh = load(at.dh + unit) + load_some(at.dy + unit, lanes);
    const Vec dc = load(at.dc + unit) + dh * o * (1 - squashed * squashed);
    const Vec slopes[GATES] = {[GATE_INPUT] = dc * g * i * (1 - i),
                               [GATE_FORGET] = dc * cell[CELL_EARLIER_C] * f * (1 - f),
                               [GATE_CANDIDATE] = dc * i * (1 - g * g),
                               [GATE_OUTPUT] = dh * squashed * o * (1 - o)};
    store(at.dc + unit, dc * f);
    UNROLLED
    for (int64_t gate = 0; gate < GATES; gate++) {
        store_some(at.slopes + gate * at.units + unit, slopes[gate], lanes);
        store_some(at.dx + gate * at.units + unit, slopes[gate], lanes);
    }
}

static Cells cells_at(const Backward *all, int64_t place, int64_t step) {
    const Plan *plan = all->plan;
    const Member member = all->members[place];
    const int64_t units = plan->recurrence.units,
                  start = lstm_row(all->reverse, member.sample, plan->recurrence.time, member.length, step) *
                          units;
    return (Cells){.units = units,
                   .dy = (const float *)all->data->in[LSTM_BACKWARD_DY] + start,
                   .dh = all->workspace + plan->dh + place * plan->stride,
                   .cells = (const float *)all->data->in[LSTM_BACKWARD_CELLS] + start * CELL_VALUES,
                   .dc = all->workspace + plan->dc + place * plan->stride,
                   .slopes = all->workspace + plan->slopes[step % 2] + place * plan->slopes_stride,
                   .dx = all->dx + start * GATES};
}

// dh = the next step's slopes * weight, for the samples that have a next step.
static void pass_back(const Backward *all, const Stretch *stretch) {
    const Plan *plan = all->plan;
    const int64_t units = plan->recurrence.units, turns = stretch->panels.end - stretch->panels.begin;
    Range places = stretch->places;
    while (places.end > places.begin && all->members[places.end - 1].length == stretch->step + 1)
        places.end--;
    const float *packed = all->workspace + plan->packed;
    const float *slopes =
        all->workspace + plan->slopes[1 - stretch->step % 2] + places.begin * plan->slopes_stride;
    Fetching fetching = fetching_for(&plan->recurrence, stretch);
    Gemm product = {.rows = places.end - places.begin,
                    .depth = units,
                    .a_row = plan->slopes_stride,
                    .a_depth = 1,
                    .b_depth = PANEL,
                    .c_row = plan->stride,
                    .lookahead = &fetching.lookahead};
    for (int64_t turn = 0; product.rows && turn < turns; turn++) {
        const int64_t panel = stretch_panel(stretch, turn);
        const float *next_panel =
            turn + 1 < turns ? packed + stretch_panel(stretch, turn + 1) * GATES * units * PANEL : NULL;
        product.columns = round_up(min64(PANEL, units - panel * PANEL), LANES);
        product.c = all->workspace + plan->dh + places.begin * plan->stride + panel * PANEL;
        for (int64_t gate = 0; gate < GATES; gate++) {
            product.a = slopes + gate * units;
            product.b = packed + (panel * GATES + gate) * units * PANEL;
            product.upcoming = gate + 1 < GATES ? product.b + units * PANEL : next_panel;
            product.accumulate = gate > 0;
            while (fetching_has_room(&fetching)) {
                const Cells at = cells_at(all, fetching.places.begin, stretch->step);
                fetching_add(&fetching, at.dx, at.cells, units);
            }
            gemm(&product);
        }
    }
}

static void take_step(const void *context, const Stretch *stretch) {
    const Backward *all = context;
    const int64_t end = min64(all->plan->recurrence.units, stretch->panels.end * PANEL);
    pass_back(all, stretch);
    for (int64_t place = stretch->places.begin; place < stretch->places.end; place++) {
        const Cells at = cells_at(all, place, stretch->step);
        for (int64_t unit = stretch->panels.begin * PANEL; unit < end; unit += LANES)
            differentiate_cells(at, unit, first_lanes(end - unit));
    }
}

static Chunks chunks_of_weights(const Plan *plan) {
    return chunks_of(GATES * plan->recurrence.units * plan->recurrence.units, 1);
}

static void mask_gradient(const void *context, int64_t index, int thread) {
    (void)thread;
    const Backward *all = context;
    const Range range = chunk_range(chunks_of_weights(all->plan), index);
    const WeightMask mask = all->mask;
    const float *unmasked = all->workspace + all->plan->packed;
    float *gradient = all->data->out[LSTM_WEIGHT];
    for (int64_t i = range.begin; i < range.end; i += LANES) {
        const Lanes lanes = first_lanes(range.end - i);
        Vec value = load_some(unmasked + i, lanes) * mask_factors(mask, i, 1);
        store_some(gradient + i, all->accumulate ? value + load_some(gradient + i, lanes) : value, lanes);
    }
}

static bool sums_bias_on_the_way(const Backward *all) {
    return all->data->out[LSTM_WEIGHT] && !all->plan->weight.by_library && !all->mask.threshold;
}

static bool weight_gradient(const Backward *all, int threads) {
    const Plan *plan = all->plan;
    const int64_t units = plan->recurrence.units;
    const bool masks = all->mask.threshold > 0;
    const Chunks chunks = chunks_of_weights(plan);
    MatmulOperands product = {
        .a = {all->dx, GATES * units, true},
        .b = {all->data->in[LSTM_BACKWARD_EARLIER_H], units},
        .epilogue = {masks ? all->workspace + plan->packed : all->data->out[LSTM_WEIGHT]},
        .row_sums = sums_bias_on_the_way(all) ? all->data->out[LSTM_BIAS] : NULL,
        .accumulate = all->accumulate && !masks,
        .workspace = all->workspace};
    if (!matmul(&plan->weight, &product))
        return false;
    if (masks)
        parallel_for(threads_for_values(threads, chunks.count), chunks.tasks, mask_gradient, all);
    return true;
}

static bool run(const CpuCall *call, const Operands *data) {
    const Plan *plan = call->plan;
    const Recurrence *recurrence = &plan->recurrence;
    const LstmAttributes *lstm = call->op->attributes;
    float *workspace = data->workspace;
    const Backward all = {.plan = plan,
                          .data = data,
                          .workspace = workspace,
                          .dx = data->out[LSTM_X] ? data->out[LSTM_X] : workspace + plan->dx,
                          .members = recurrence_deal(recurrence, data),
                          .mask = weight_mask(lstm->dropout, true, data->step),
                          .reverse = lstm->reverse,
                          .accumulate = call->op->accumulate};
    parallel_for(recurrence->threads, GATES * recurrence->panels + recurrence->samples, set_up, &all);
    recurrence_walk(recurrence, all.members, true, take_step, &all);
    if (data->out[LSTM_BIAS] && !sums_bias_on_the_way(&all))
        store_gradient(data->out[LSTM_BIAS],
                       column_sums(&plan->bias, workspace, all.dx, NULL, NULL, NULL).sums,
                       GATES * recurrence->units, all.accumulate);
    return !data->out[LSTM_WEIGHT] || weight_gradient(&all, call->threads);
}

const CpuKernel lstm_backward_kernel = {&lstm_backward_op, run, prepare};
