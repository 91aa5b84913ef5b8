#include "kernels/cpu/simd/recurrence.h"
#include "kernels/cpu/simd/transpose.h"

// A panel of the weights makes all the gates of this many units, so it needs no other panel to finish them. A
// GRU leaves its last quarter unused.
enum { PANEL_UNITS = PANEL / LSTM_GATES };

typedef struct {
    Recurrence recurrence;
    int64_t stride, sums_stride; // between places
    // In the workspace:
    int64_t packed; // [panels, units, LSTM_GATES, PANEL_UNITS]
    int64_t sums;   // [places, panels, LSTM_GATES, PANEL_UNITS]
    int64_t h[2];   // [places, units], before even steps and before odd ones
    int64_t c, slabs;
} Plan;

typedef struct {
    const Plan *plan;
    const Operands *data;
    float *workspace;
    const Member *members;
    WeightMask mask;
    bool reverse;
} Forward;

static bool prepare(CpuCall *call) {
    const int64_t units = tensor_width(call->op->in[RECURRENT_WEIGHT]),
                  panels = divide_up(units, PANEL_UNITS);
    Plan plan = {recurrence_plan(call, panels), state_stride(units), state_stride(panels * PANEL)};
    const int64_t samples = plan.recurrence.samples;
    plan.packed = workspace_reserve(call, panels * block_size(&plan.recurrence));
    plan.slabs = workspace_reserve(call, plan.recurrence.groups * group_slabs_size(&plan.recurrence));
    plan.sums = workspace_reserve(call, samples * plan.sums_stride);
    plan.h[0] = workspace_reserve(call, samples * plan.stride);
    plan.h[1] = workspace_reserve(call, samples * plan.stride);
    plan.c = workspace_reserve(call, samples * plan.stride);
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

static void pack_panel(const Forward *all, int64_t panel) {
    const Recurrence *plan = &all->plan->recurrence;
    const int64_t units = plan->units, count = min64(PANEL_UNITS, units - panel * PANEL_UNITS),
                  line_stride = block_offset(plan, 1, 0);
    float *block = all->workspace + all->plan->packed + panel * block_size(plan);
    if (count < PANEL_UNITS)
        memset(block, 0, (size_t)block_size(plan) * sizeof *block);
    for (int64_t gate = 0; gate < plan->gates; gate++)
        for (int64_t unit = 0; unit < count; unit += LANES) {
            const int64_t first = (gate * units + panel * PANEL_UNITS + unit) * units;
            float *line = block + block_offset(plan, 0, gate * PANEL_UNITS + unit);
            transpose((const float *)all->data->in[RECURRENT_WEIGHT] + first, units,
                      min64(LANES, count - unit), units, line, line_stride);
            for (int64_t i = 0; all->mask.threshold && i < units; i++, line += line_stride)
                store(line, load(line) * mask_factors(all->mask, first + i, units));
        }
    block_finish(plan, block);
}

// A sample's h and then any c, or NULL.
static float *carried_state(const Forward *all, Member member) {
    float *carried = all->data->in[RECURRENT_CARRIED];
    const int64_t stream = all->data->step->first_sample + member.sample;
    return carried ? carried +
                         stream * recurrent_states(all->plan->recurrence.gates) * all->plan->recurrence.units
                   : NULL;
}

static void start_sample(const Forward *all, int64_t place) {
    const Plan *plan = all->plan;
    const Member member = all->members[place];
    const int64_t units = plan->recurrence.units;
    const float *carried = all->data->step->continues ? carried_state(all, member) : NULL;
    for (int part = 0; part < recurrent_states(plan->recurrence.gates); part++) {
        float *state = all->workspace + (part ? plan->c : plan->h[0]) + place * plan->stride;
        memset(state, 0, (size_t)plan->stride * sizeof *state);
        if (carried)
            memcpy(state, carried + part * units, (size_t)units * sizeof *state);
    }
    for (int i = 0; i < OP_OUTPUTS; i++)
        recurrence_clear_padding(&plan->recurrence, member, all->data->out[i],
                                 i == RECURRENT_CELLS ? (plan->recurrence.gates + 1) * units : units);
}

static void set_up(const void *context, int64_t index, int thread) {
    (void)thread;
    const Forward *all = context;
    if (index < all->plan->recurrence.panels)
        pack_panel(all, index);
    else
        start_sample(all, index - all->plan->recurrence.panels);
}

static void hand_on(const Forward *all, int64_t place) {
    const Plan *plan = all->plan;
    const int64_t units = plan->recurrence.units;
    const float *state = all->workspace + place * plan->stride;
    float *carried = carried_state(all, all->members[place]);
    memcpy(carried, state + plan->h[all->members[place].length % 2], (size_t)units * sizeof *state);
    if (plan->recurrence.gates == LSTM_GATES)
        memcpy(carried + units, state + plan->c, (size_t)units * sizeof *state);
}

// One sample at one step.
typedef struct {
    int64_t units;
    const float *sums, *x, *bias, *h;
    float *next_h, *c, *y;
    float *cells, *earlier_h; // NULL unless training
} Cells;

SPECIALISED const float *sums_of(Cells at, int64_t unit) {
    return at.sums + unit / PANEL_UNITS * PANEL + unit % PANEL_UNITS;
}

SPECIALISED void store_cells(Cells at, int64_t unit, Lanes lanes, Vec h, const Vec *cell, int64_t values) {
    store(at.next_h + unit, h);
    store_some(at.y + unit, h, lanes);
    if (!at.cells)
        return;
    store_some(at.earlier_h + unit, load(at.h + unit), lanes);
    UNROLLED
    for (int64_t i = 0; i < values; i++)
        store_some(at.cells + i * at.units + unit, cell[i], lanes);
}

SPECIALISED void update_lstm_cells(Cells at, int64_t unit, Lanes lanes) {
    const float *sums = sums_of(at, unit);
    Vec cell[LSTM_VALUES];
    UNROLLED
    for (int64_t gate = 0; gate < LSTM_GATES; gate++) {
        Vec sum = load(sums + gate * PANEL_UNITS) + load_some(at.x + gate * at.units + unit, lanes) +
                  load_some(at.bias + gate * at.units + unit, lanes);
        cell[gate] = gate == GATE_CANDIDATE ? vec_tanh(sum) : vec_sigmoid(sum);
    }
    cell[CELL_EARLIER_C] = load(at.c + unit);
    Vec c = cell[GATE_FORGET] * cell[CELL_EARLIER_C] + cell[GATE_INPUT] * cell[GATE_CANDIDATE];
    store(at.c + unit, c);
    store_cells(at, unit, lanes, cell[GATE_OUTPUT] * vec_tanh(c), cell, LSTM_VALUES);
}

SPECIALISED void update_gru_cells(Cells at, int64_t unit, Lanes lanes) {
    Vec x[GRU_GATES], sums[GRU_GATES];
    UNROLLED
    for (int64_t gate = 0; gate < GRU_GATES; gate++) {
        x[gate] = load_some(at.x + gate * at.units + unit, lanes);
        sums[gate] =
            load(sums_of(at, unit) + gate * PANEL_UNITS) + load_some(at.bias + gate * at.units + unit, lanes);
    }
    const Vec r = vec_sigmoid(x[GATE_RESET] + sums[GATE_RESET]),
              z = vec_sigmoid(x[GATE_UPDATE] + sums[GATE_UPDATE]);
    const Vec n = vec_tanh(x[GATE_NEW] + r * sums[GATE_NEW]);
    const Vec cell[GRU_VALUES] = {
        [GATE_RESET] = r, [GATE_UPDATE] = z, [GATE_NEW] = n, [CELL_NEW_SUM] = sums[GATE_NEW]};
    store_cells(at, unit, lanes, n + z * (load(at.h + unit) - n), cell, GRU_VALUES);
}

static Cells cells_at(const Forward *all, int64_t place, int64_t step) {
    const Plan *plan = all->plan;
    const Operands *data = all->data;
    const Member member = all->members[place];
    const int64_t units = plan->recurrence.units,
                  start =
                      recurrent_row(all->reverse, member.sample, plan->recurrence.time, member.length, step) *
                      units;
    float *state = all->workspace + place * plan->stride;
    Cells at = {.units = units,
                .sums = all->workspace + plan->sums + place * plan->sums_stride,
                .x = (const float *)data->in[RECURRENT_X] + start * plan->recurrence.gates,
                .bias = data->in[RECURRENT_BIAS],
                .h = state + plan->h[step % 2],
                .next_h = state + plan->h[1 - step % 2],
                .c = state + plan->c,
                .y = (float *)data->out[RECURRENT_Y] + start};
    if (data->out[RECURRENT_CELLS]) {
        at.cells = (float *)data->out[RECURRENT_CELLS] + start * (plan->recurrence.gates + 1);
        at.earlier_h = (float *)data->out[RECURRENT_EARLIER_H] + start;
    }
    return at;
}

static void take_step(const void *context, const Stretch *stretch) {
    const Forward *all = context;
    const Plan *plan = all->plan;
    const Range places = stretch->places, panels = stretch->panels;
    const int64_t units = plan->recurrence.units, turns = panels.end - panels.begin;
    const float *packed = all->workspace + plan->packed;
    const int64_t size = block_size(&plan->recurrence);
    const Matrix h = {all->workspace + plan->h[stretch->step % 2] + places.begin * plan->stride,
                      plan->stride};
    float *slabs = all->workspace + plan->slabs + stretch->group * group_slabs_size(&plan->recurrence);
    Fetching fetching = fetching_for(&plan->recurrence, stretch);
    Gemm product = {.rows = places.end - places.begin,
                    .columns = plan->recurrence.gates * PANEL_UNITS,
                    .depth = units,
                    .a = recurrence_operand(&plan->recurrence, h, places.end - places.begin, slabs),
                    .a_row = plan->stride,
                    .a_depth = 1,
                    .b_depth = PANEL,
                    .c_row = plan->sums_stride,
                    .lookahead = &fetching.lookahead};
    for (int64_t turn = 0; turn < turns; turn++) {
        const int64_t panel = stretch_panel(stretch, turn);
        product.b = packed + panel * size;
        product.c = all->workspace + plan->sums + places.begin * plan->sums_stride + panel * PANEL;
        product.upcoming = turn + 1 < turns ? packed + stretch_panel(stretch, turn + 1) * size : NULL;
        while (fetching_has_room(&fetching)) {
            const Cells at = cells_at(all, fetching.places.begin, stretch->step);
            fetching_add(&fetching, &plan->recurrence, at.x, at.cells);
        }
        recurrence_multiply(&plan->recurrence, &product);
    }
    const int64_t end = min64(units, panels.end * PANEL_UNITS);
    for (int64_t place = places.begin; place < places.end; place++) {
        const Cells at = cells_at(all, place, stretch->step);
        for (int64_t unit = panels.begin * PANEL_UNITS; unit < end; unit += LANES)
            if (plan->recurrence.gates == LSTM_GATES)
                update_lstm_cells(at, unit, first_lanes(end - unit));
            else
                update_gru_cells(at, unit, first_lanes(end - unit));
    }
}

static bool run(const CpuCall *call, const Operands *data) {
    const Plan *plan = call->plan;
    const Recurrence *recurrence = &plan->recurrence;
    const RecurrentAttributes *recurrent = call->op->attributes;
    const Forward all = {plan,
                         data,
                         data->workspace,
                         recurrence_deal(recurrence, data),
                         weight_mask(recurrent->dropout, call->op->training, data->step),
                         recurrent->reverse};
    parallel_for(recurrence->threads, recurrence->panels + recurrence->samples, set_up, &all);
    recurrence_walk(recurrence, all.members, false, take_step, &all);
    for (int64_t place = 0; data->in[RECURRENT_CARRIED] && place < recurrence->samples; place++)
        hand_on(&all, place);
    return true;
}

const CpuKernel lstm_kernel = {&lstm_op, run, prepare};
const CpuKernel gru_kernel = {&gru_op, run, prepare};
