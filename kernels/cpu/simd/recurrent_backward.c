#include "kernels/cpu/simd/column_sums.h"
#include "kernels/cpu/simd/matmul.h"
#include "kernels/cpu/simd/recurrence.h"

// Slopes are the gradients of weight * h + bias. In an LSTM they are those of x too.
typedef struct {
    Recurrence recurrence;
    Matmul weight;
    ColumnSums bias;
    int64_t stride, slopes_stride; // between places
    // In the workspace:
    int64_t packed;    // [panels, gates * units, PANEL], and later the weight's gradient before its mask
    int64_t slopes[2]; // [places, gates * units], of the latest even step and odd step
    int64_t dh, dc;    // [places, units]; a GRU's `dc` is the part of dh that goes round the weight
    int64_t slabs;     // for each group and gate
    int64_t history;   // [N, time, gates * units]: the slopes of every step, unless dx holds them
} Plan;

typedef struct {
    const Plan *plan;
    const Operands *data;
    float *workspace, *history;
    float *dx; // a GRU's; NULL where it is not wanted
    const Member *members;
    WeightMask mask;
    bool reverse, accumulate;
} Backward;

static bool dx_is_history(const Op *op) {
    return op->type == &lstm_backward_op && op->out[RECURRENT_X];
}

static bool prepare(CpuCall *call) {
    const Tensor *dy = call->op->in[RECURRENT_BACKWARD_DY];
    const int64_t units = tensor_width(dy), gates = recurrent_gates(call->op), rows = tensor_rows(dy),
                  panels = divide_up(units, PANEL);
    Plan plan = {recurrence_plan(call, panels), .stride = state_stride(units),
                 .slopes_stride = state_stride(gates * units)};
    const int64_t samples = plan.recurrence.samples;
    plan.weight = matmul_plan_for_states(call, gates * units, units, rows, false);
    plan.bias = column_sums_plan(call, rows, gates * units);
    plan.packed = workspace_reserve(call, panels * gates * block_size(&plan.recurrence));
    plan.slabs = workspace_reserve(call, plan.recurrence.groups * gates * group_slabs_size(&plan.recurrence));
    plan.slopes[0] = workspace_reserve(call, samples * plan.slopes_stride);
    plan.slopes[1] = workspace_reserve(call, samples * plan.slopes_stride);
    plan.dh = workspace_reserve(call, samples * plan.stride);
    plan.dc = workspace_reserve(call, samples * plan.stride);
    plan.history = workspace_reserve(call, dx_is_history(call->op) ? 0 : rows * gates * units);
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

// A block is one gate's share of a panel: [units, PANEL].
static void pack_block(const Backward *all, int64_t block) {
    const int64_t units = all->plan->recurrence.units, gates = all->plan->recurrence.gates,
                  column = block / gates * PANEL, count = min64(PANEL, units - column);
    const float *weight = all->data->in[RECURRENT_WEIGHT];
    const WeightMask mask = all->mask;
    float *packed = all->workspace + all->plan->packed + block * block_size(&all->plan->recurrence);
    for (int64_t line = 0; line < units; line++)
        for (int64_t i = 0; i < count; i += LANES) {
            const int64_t at = (block % gates * units + line) * units + column + i;
            Vec values = load_some(weight + at, first_lanes(count - i));
            store(packed + block_offset(&all->plan->recurrence, line, i),
                  mask.threshold ? values * mask_factors(mask, at, 1) : values);
        }
    block_finish(&all->plan->recurrence, packed);
}

static void set_up(const void *context, int64_t index, int thread) {
    (void)thread;
    const Backward *all = context;
    const Plan *plan = all->plan;
    const int64_t place = index - plan->recurrence.gates * plan->recurrence.panels;
    if (place < 0) {
        pack_block(all, index);
        return;
    }
    memset(all->workspace + plan->dh + place * plan->stride, 0, (size_t)plan->stride * sizeof(float));
    memset(all->workspace + plan->dc + place * plan->stride, 0, (size_t)plan->stride * sizeof(float));
    const int64_t width = plan->recurrence.gates * plan->recurrence.units;
    recurrence_clear_padding(&plan->recurrence, all->members[place], all->history, width);
    recurrence_clear_padding(&plan->recurrence, all->members[place], all->dx, width);
}

// One sample at one step.
typedef struct {
    int64_t units;
    const float *dy, *dh, *cells, *earlier_h;
    float *dc, *slopes, *history, *dx;
} Cells;

SPECIALISED void differentiate_lstm_cells(Cells at, int64_t unit, Lanes lanes) {
    Vec cell[LSTM_VALUES];
    UNROLLED
    for (int64_t i = 0; i < LSTM_VALUES; i++)
        cell[i] = load_some(at.cells + i * at.units + unit, lanes);
    const Vec i = cell[GATE_INPUT], f = cell[GATE_FORGET], g = cell[GATE_CANDIDATE], o = cell[GATE_OUTPUT];
    const Vec squashed = vec_tanh(f * cell[CELL_EARLIER_C] + i * g);
    const Vec dh = load(at.dh + unit) + load_some(at.dy + unit, lanes);
    const Vec dc = load(at.dc + unit) + dh * o * (1 - squashed * squashed);
    const Vec slopes[LSTM_GATES] = {[GATE_INPUT] = dc * g * i * (1 - i),
                                    [GATE_FORGET] = dc * cell[CELL_EARLIER_C] * f * (1 - f),
                                    [GATE_CANDIDATE] = dc * i * (1 - g * g),
                                    [GATE_OUTPUT] = dh * squashed * o * (1 - o)};
    store(at.dc + unit, dc * f);
    UNROLLED
    for (int64_t gate = 0; gate < LSTM_GATES; gate++) {
        store_some(at.slopes + gate * at.units + unit, slopes[gate], lanes);
        store_some(at.history + gate * at.units + unit, slopes[gate], lanes);
    }
}

SPECIALISED void differentiate_gru_cells(Cells at, int64_t unit, Lanes lanes) {
    Vec cell[GRU_VALUES];
    UNROLLED
    for (int64_t i = 0; i < GRU_VALUES; i++)
        cell[i] = load_some(at.cells + i * at.units + unit, lanes);
    const Vec r = cell[GATE_RESET], z = cell[GATE_UPDATE], n = cell[GATE_NEW];
    const Vec dh = load(at.dh + unit) + load(at.dc + unit) + load_some(at.dy + unit, lanes);
    const Vec dn = dh * (1 - z) * (1 - n * n);
    const Vec dx[GRU_GATES] = {[GATE_RESET] = dn * cell[CELL_NEW_SUM] * r * (1 - r),
                               [GATE_UPDATE] = dh * (load_some(at.earlier_h + unit, lanes) - n) * z * (1 - z),
                               [GATE_NEW] = dn};
    store(at.dc + unit, dh * z);
    UNROLLED
    for (int64_t gate = 0; gate < GRU_GATES; gate++) {
        const Vec slope = gate == GATE_NEW ? dn * r : dx[gate];
        store_some(at.slopes + gate * at.units + unit, slope, lanes);
        store_some(at.history + gate * at.units + unit, slope, lanes);
        if (at.dx)
            store_some(at.dx + gate * at.units + unit, dx[gate], lanes);
    }
}

static Cells cells_at(const Backward *all, int64_t place, int64_t step) {
    const Plan *plan = all->plan;
    const Member member = all->members[place];
    const int64_t units = plan->recurrence.units, gates = plan->recurrence.gates,
                  start =
                      recurrent_row(all->reverse, member.sample, plan->recurrence.time, member.length, step) *
                      units;
    return (Cells){.units = units,
                   .dy = (const float *)all->data->in[RECURRENT_BACKWARD_DY] + start,
                   .dh = all->workspace + plan->dh + place * plan->stride,
                   .cells = (const float *)all->data->in[RECURRENT_BACKWARD_CELLS] + start * (gates + 1),
                   .earlier_h = (const float *)all->data->in[RECURRENT_BACKWARD_EARLIER_H] + start,
                   .dc = all->workspace + plan->dc + place * plan->stride,
                   .slopes = all->workspace + plan->slopes[step % 2] + place * plan->slopes_stride,
                   .history = all->history + start * gates,
                   .dx = all->dx ? all->dx + start * gates : NULL};
}

// dh = the next step's slopes * weight, for the samples that have a next step.
static void pass_back(const Backward *all, const Stretch *stretch) {
    const Plan *plan = all->plan;
    const int64_t units = plan->recurrence.units, gates = plan->recurrence.gates,
                  turns = stretch->panels.end - stretch->panels.begin;
    Range places = stretch->places;
    while (places.end > places.begin && all->members[places.end - 1].length == stretch->step + 1)
        places.end--;
    const float *packed = all->workspace + plan->packed;
    const float *slopes =
        all->workspace + plan->slopes[1 - stretch->step % 2] + places.begin * plan->slopes_stride;
    const int64_t size = block_size(&plan->recurrence), room = group_slabs_size(&plan->recurrence);
    const float *operands[LSTM_GATES];
    for (int64_t gate = 0; gate < gates; gate++)
        operands[gate] = recurrence_operand(
            &plan->recurrence, (Matrix){slopes + gate * units, plan->slopes_stride},
            places.end - places.begin, all->workspace + plan->slabs + (stretch->group * gates + gate) * room);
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
            turn + 1 < turns ? packed + stretch_panel(stretch, turn + 1) * gates * size : NULL;
        product.columns = round_up(min64(PANEL, units - panel * PANEL), LANES);
        product.c = all->workspace + plan->dh + places.begin * plan->stride + panel * PANEL;
        for (int64_t gate = 0; gate < gates; gate++) {
            product.a = operands[gate];
            product.b = packed + (panel * gates + gate) * size;
            product.upcoming = gate + 1 < gates ? product.b + size : next_panel;
            product.accumulate = gate > 0;
            while (fetching_has_room(&fetching)) {
                const Cells at = cells_at(all, fetching.places.begin, stretch->step);
                fetching_add(&fetching, &plan->recurrence, at.history, at.cells);
            }
            recurrence_multiply(&plan->recurrence, &product);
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
            if (all->plan->recurrence.gates == LSTM_GATES)
                differentiate_lstm_cells(at, unit, first_lanes(end - unit));
            else
                differentiate_gru_cells(at, unit, first_lanes(end - unit));
    }
}

static Chunks chunks_of_weights(const Plan *plan) {
    return chunks_of(plan->recurrence.gates * plan->recurrence.units * plan->recurrence.units, 1);
}

static void mask_gradient(const void *context, int64_t index, int thread) {
    (void)thread;
    const Backward *all = context;
    const Range range = chunk_range(chunks_of_weights(all->plan), index);
    const WeightMask mask = all->mask;
    const float *unmasked = all->workspace + all->plan->packed;
    float *gradient = all->data->out[RECURRENT_WEIGHT];
    for (int64_t i = range.begin; i < range.end; i += LANES) {
        const Lanes lanes = first_lanes(range.end - i);
        Vec value = load_some(unmasked + i, lanes) * mask_factors(mask, i, 1);
        store_some(gradient + i, all->accumulate ? value + load_some(gradient + i, lanes) : value, lanes);
    }
}

static bool sums_bias_on_the_way(const Backward *all) {
    return all->data->out[RECURRENT_WEIGHT] && !all->plan->weight.by_library && !all->mask.threshold;
}

static bool weight_gradient(const Backward *all, int threads) {
    const Plan *plan = all->plan;
    const int64_t units = plan->recurrence.units;
    const bool masks = all->mask.threshold > 0;
    const Chunks chunks = chunks_of_weights(plan);
    MatmulOperands product = {
        .a = {all->history, plan->recurrence.gates * units, true},
        .b = {all->data->in[RECURRENT_BACKWARD_EARLIER_H], units},
        .epilogue = {masks ? all->workspace + plan->packed : all->data->out[RECURRENT_WEIGHT]},
        .row_sums = sums_bias_on_the_way(all) ? all->data->out[RECURRENT_BIAS] : NULL,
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
    const RecurrentAttributes *recurrent = call->op->attributes;
    float *workspace = data->workspace;
    const Backward all = {.plan = plan,
                          .data = data,
                          .workspace = workspace,
                          .history =
                              dx_is_history(call->op) ? data->out[RECURRENT_X] : workspace + plan->history,
                          .dx = dx_is_history(call->op) ? NULL : data->out[RECURRENT_X],
                          .members = recurrence_deal(recurrence, data),
                          .mask = weight_mask(recurrent->dropout, true, data->step),
                          .reverse = recurrent->reverse,
                          .accumulate = call->op->accumulate};
    parallel_for(recurrence->threads, recurrence->gates * recurrence->panels + recurrence->samples, set_up,
                 &all);
    recurrence_walk(recurrence, all.members, true, take_step, &all);
    if (data->out[RECURRENT_BIAS] && !sums_bias_on_the_way(&all))
        store_gradient(data->out[RECURRENT_BIAS],
                       column_sums(&plan->bias, workspace, all.history, NULL, NULL, NULL).sums,
                       recurrence->gates * recurrence->units, all.accumulate);
    return !data->out[RECURRENT_WEIGHT] || weight_gradient(&all, call->threads);
}

const CpuKernel lstm_backward_kernel = {&lstm_backward_op, run, prepare};
const CpuKernel gru_backward_kernel = {&gru_backward_op, run, prepare};
