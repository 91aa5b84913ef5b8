#include "core/ops/muon.h"

#include "kernels/cpu/simd/matmul.h"

typedef struct {
    Matmul gram, square, next;
    int64_t x, other_x, g, factor, sums; // in the workspace; the last is [tasks, 2]
} Plan;

static Chunks chunks_for(const Op *op) {
    return chunks_of(tensor_count(op->in[UPDATE_PARAMETERS]), 1);
}

static bool prepare(CpuCall *call) {
    const MuonSizes sizes = muon_sizes(call->op);
    const int64_t count = (int64_t)sizes.rows * sizes.columns, side = sizes.side;
    Plan plan;
    plan.gram = matmul_plan(call, side, side, count / side, !sizes.is_tall);
    plan.square = matmul_plan(call, side, side, side, false);
    plan.next = matmul_plan(call, sizes.rows, sizes.columns, side, false);
    plan.x = workspace_reserve(call, count);
    plan.other_x = workspace_reserve(call, count);
    plan.g = workspace_reserve(call, side * side);
    plan.factor = workspace_reserve(call, side * side);
    plan.sums = workspace_reserve(call, 2 * chunks_for(call->op).tasks);
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

static void add_gradient(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Plan *plan = work->call->plan;
    const MuonAttributes muon = *(const MuonAttributes *)work->call->op->attributes;
    const float *gradients = work->data->in[UPDATE_GRADIENTS], *weight = work->data->in[UPDATE_PARAMETERS],
                *factor = work->data->in[UPDATE_FACTOR];
    float *velocities = work->data->in[UPDATE_FIRST_MOMENT], *workspace = work->data->workspace;
    const Range range = chunk_range(chunks_for(work->call->op), index);
    Vec x_sum = splat(0), weight_sum = splat(0);
    for (int64_t i = range.begin; i < range.end; i += LANES) {
        const Lanes lanes = first_lanes(range.end - i);
        const Vec gradient = load_some(gradients + i, lanes) * (factor ? *factor : 1),
                  velocity = muon.momentum * load_some(velocities + i, lanes) + gradient,
                  x = muon.nesterov ? gradient + muon.momentum * velocity : velocity,
                  own = load_some(weight + i, lanes);
        store_some(velocities + i, velocity, lanes);
        store_some(workspace + plan->x + i, x, lanes);
        x_sum += x * x;
        weight_sum += own * own;
    }
    workspace[plan->sums + 2 * index] = sum_lanes(x_sum);
    workspace[plan->sums + 2 * index + 1] = sum_lanes(weight_sum);
}

// to = keep * to + share * from
typedef struct {
    Chunks chunks;
    float *to;
    const float *from;
    float keep, share;
} Combination;

static void combine_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Combination job = *(const Combination *)context;
    const Range range = chunk_range(job.chunks, index);
    for (int64_t i = range.begin; i < range.end; i += LANES) {
        const Lanes lanes = first_lanes(range.end - i);
        store_some(job.to + i,
                   job.keep * load_some(job.to + i, lanes) + job.share * load_some(job.from + i, lanes),
                   lanes);
    }
}

static void combine(const CpuCall *call, Combination job) {
    parallel_for(threads_for_values(call->threads, job.chunks.count), job.chunks.tasks, combine_chunk, &job);
}

static bool multiply(const Matmul *plan, Matrix a, Matrix b, float *c, float *workspace) {
    return matmul(plan, &(MatmulOperands){a, b, .epilogue.out = c, .workspace = workspace});
}

static bool newton_schulz_step(const CpuCall *call, float *workspace, const float *values, float *next) {
    const Plan *plan = call->plan;
    const MuonSizes sizes = muon_sizes(call->op);
    const int64_t side = sizes.side;
    const Matrix x = {values, sizes.columns}, transposed = {values, sizes.columns, true},
                 g = {workspace + plan->g, side}, factor = {workspace + plan->factor, side};
    if (!multiply(&plan->gram, sizes.is_tall ? transposed : x, sizes.is_tall ? x : transposed,
                  workspace + plan->g, workspace) ||
        !multiply(&plan->square, g, g, workspace + plan->factor, workspace))
        return false;
    combine(call,
            (Combination){chunks_of(side * side, 1), workspace + plan->factor, g.values, MUON_C, MUON_B});
    for (int64_t i = 0; i < side; i++)
        workspace[plan->factor + i * (side + 1)] += MUON_A;
    return multiply(&plan->next, sizes.is_tall ? x : factor, sizes.is_tall ? factor : x, next, workspace);
}

static bool run(const CpuCall *call, const Operands *data) {
    const Plan *plan = call->plan;
    const MuonAttributes *muon = call->op->attributes;
    const Chunks chunks = chunks_for(call->op);
    const float *factor = data->in[UPDATE_FACTOR];
    float *workspace = data->workspace, *x[2] = {workspace + plan->x, workspace + plan->other_x};
    if (factor && *factor < 0)
        return true;
    parallel_for(threads_for_values(call->threads, chunks.count), chunks.tasks, add_gradient,
                 &(Work){call, data});
    double sums[2] = {0};
    for (int64_t i = 0; i < 2 * chunks.tasks; i++)
        sums[i % 2] += workspace[plan->sums + i];
    const MuonFactors factors = muon_factors(*muon, muon_sizes(call->op), data->step, sums[0], sums[1]);
    combine(call, (Combination){chunks, x[0], x[0], factors.start, 0});
    for (int step = 0; step < muon->steps; step++)
        if (!newton_schulz_step(call, workspace, x[step % 2], x[1 - step % 2]))
            return false;
    combine(call, (Combination){chunks, data->in[UPDATE_PARAMETERS], x[muon->steps % 2], factors.keep,
                                -factors.step});
    return true;
}

const CpuKernel muon_kernel = {&muon_op, run, prepare};
