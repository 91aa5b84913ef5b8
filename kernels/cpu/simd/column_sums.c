#include "kernels/cpu/simd/column_sums.h"

#include "kernels/cpu/simd/vec.h"

enum {
    ROWS_AT_ONCE = 8, // summed in registers; few enough that memory is still read almost in order
    FEWEST_ROWS = 32, // for a task, so that partial sums stay small beside the input
    MOST_ROWS = 1024, // so that float sums stay exact enough
};

ColumnSums column_sums_plan(CpuCall *call, int64_t rows, int64_t width) {
    int64_t per_task = clamp64((int64_t)4 * TASK_VALUES / width, FEWEST_ROWS, MOST_ROWS);
    ColumnSums plan = {.rows = chunks_by(rows, per_task),
                       .width = width,
                       .stride = round_up(width, LANES),
                       .threads = threads_for_values(call->threads, rows * width)};
    plan.partials = workspace_reserve(call, plan.rows.tasks * 2 * plan.stride);
    plan.totals = workspace_reserve(call, 2 * plan.stride * (int64_t)(sizeof(double) / sizeof(float)));
    return plan;
}

typedef struct {
    const ColumnSums *plan;
    float *workspace;
    const float *a, *a_origin, *b, *b_origin;
} Summing;

SPECIALISED void add_rows(Summing job, int64_t first, int64_t count, bool with_products, float *partial) {
    const int64_t width = job.plan->width, stride = job.plan->stride, ahead = (int64_t)2 * ROWS_AT_ONCE;
    for (int64_t column = 0; column < width; column += LANES) {
        Lanes lanes = first_lanes(width - column);
        Vec a_origin = job.a_origin ? load_some(job.a_origin + column, lanes) : splat(0);
        Vec b_origin = with_products && job.b_origin ? load_some(job.b_origin + column, lanes) : splat(0);
        Vec sum = splat(0), product = splat(0);
        for (int64_t row = first; row < first + count; row++) {
            Vec a = load_some(job.a + row * width + column, lanes) - a_origin;
            sum += a;
            prefetch_to_l2(job.a + (row + ahead) * width + column);
            if (with_products)
                prefetch_to_l2(job.b + (row + ahead) * width + column);
            if (with_products)
                product += a * (load_some(job.b + row * width + column, lanes) - b_origin);
        }
        store(partial + column, load(partial + column) + sum);
        store(partial + stride + column, load(partial + stride + column) + product);
    }
}

float *column_partials(const ColumnSums *plan, float *workspace, int64_t task) {
    float *partial = workspace + plan->partials + task * 2 * plan->stride;
    memset(partial, 0, 2 * (size_t)plan->stride * sizeof *partial);
    return partial;
}

static void sum_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Summing job = *(const Summing *)context;
    index = job.plan->rows.tasks - 1 - index; // the previous op left its last rows in the cache
    Range rows = chunk_range(job.plan->rows, index);
    float *partial = column_partials(job.plan, job.workspace, index);
    for (int64_t row = rows.begin; row < rows.end; row += ROWS_AT_ONCE)
        if (job.b)
            add_rows(job, row, min64(ROWS_AT_ONCE, rows.end - row), true, partial);
        else
            add_rows(job, row, min64(ROWS_AT_ONCE, rows.end - row), false, partial);
}

ColumnTotals column_sums(const ColumnSums *plan, float *workspace, const float *a, const float *a_origin,
                         const float *b, const float *b_origin) {
    Summing job = {plan, workspace, a, a_origin, b, b_origin};
    parallel_for(plan->threads, plan->rows.tasks, sum_chunk, &job);
    return column_totals(plan, workspace, b != NULL);
}

ColumnTotals column_totals(const ColumnSums *plan, float *workspace, bool with_products) {
    const float *partials = workspace + plan->partials; // [tasks, 2, stride]
    double *totals = (void *)(workspace + plan->totals);
    int64_t count = (with_products ? 2 : 1) * plan->stride;
    memset(totals, 0, (size_t)count * sizeof *totals);
    for (int64_t task = 0; task < plan->rows.tasks; task++)
        for (int64_t i = 0; i < count; i++)
            totals[i] += partials[task * 2 * plan->stride + i];
    return (ColumnTotals){totals, totals + plan->stride};
}

void store_gradient(float *gradient, const double *totals, int64_t width, bool accumulate) {
    for (int64_t i = 0; gradient && i < width; i++)
        gradient[i] = (float)totals[i] + (accumulate ? gradient[i] : 0);
}

typedef struct {
    float *gradient;
    const float *partials;
    int64_t stride, parts;
    bool accumulate;
    Chunks values;
} PartSum;

static void sum_parts_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const PartSum job = *(const PartSum *)context;
    Range range = chunk_range(job.values, index);
    for (int64_t i = range.begin; i < range.end; i += LANES) {
        Lanes lanes = first_lanes(range.end - i);
        Vec sum = job.accumulate ? load_some(job.gradient + i, lanes) : splat(0);
        for (int64_t part = 0; part < job.parts; part++)
            sum += load_some(job.partials + part * job.stride + i, lanes);
        store_some(job.gradient + i, sum, lanes);
    }
}

void sum_parts(float *gradient, const float *partials, int64_t count, int64_t stride, int64_t parts,
               bool accumulate, int threads) {
    PartSum job = {gradient, partials, stride, parts, accumulate, chunks_of(count, 4)};
    parallel_for(threads_for_values(threads, count * parts), job.values.tasks, sum_parts_chunk, &job);
}
