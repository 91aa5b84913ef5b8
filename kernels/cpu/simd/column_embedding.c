// A task is a column. A number's steps are first added up into its vector at each knot, so that a value costs
// the same however many bins there are. The backward pass undoes that.
#include "core/ops/column_embedding.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/vec.h"

enum { VALUES_FOR_A_SEARCH = 32 }; // that could be copied in its time

static int64_t scratch_floats(ColumnSizes sizes) {
    return round_up((int64_t)(sizes.bins + 1) * sizes.size, LANES);
}

static bool prepare(CpuCall *call) {
    const ColumnSizes sizes = column_sizes(call->op);
    call->threads =
        threads_for_values(call->threads, (int64_t)sizes.rows * (sizes.columns * sizes.size +
                                                                 sizes.numbers * VALUES_FOR_A_SEARCH));
    workspace_reserve(call, call->threads * scratch_floats(sizes));
    return true;
}

// to = base + factor * from. `base` may be NULL for zeros.
SPECIALISED void add_scaled(float *to, const float *base, float factor, const float *from, int64_t size) {
    for (int64_t i = 0; i < size; i += LANES) {
        const Lanes lanes = first_lanes(size - i);
        store_some(to + i,
                   (base ? load_some(base + i, lanes) : splat(0)) + factor * load_some(from + i, lanes),
                   lanes);
    }
}

// What one task needs of its column.
typedef struct {
    ColumnSizes sizes;
    int64_t stride; // from one row's vector to the next
    const float *x, *knots;
    float *at_knots; // [bins + 1, size]
} Number;

static Number number_of(const Work *work, int x_slot, int64_t column, int thread) {
    const ColumnSizes sizes = column_sizes(work->call->op);
    return (Number){.sizes = sizes,
                    .stride = (int64_t)sizes.columns * sizes.size,
                    .x = (const float *)work->data->in[x_slot] + column,
                    .knots = (const float *)work->data->in[COLUMNS_KNOTS] + column * (sizes.bins + 1),
                    .at_knots = (float *)work->data->workspace + thread * scratch_floats(sizes)};
}

static void embed_number(const Number *number, const float *slope, const float *steps, float *y) {
    const int64_t size = number->sizes.size;
    const int bins = number->sizes.bins;
    const RampPlace zero = ramp_place(number->knots, bins, 0);
    float *at_knots = number->at_knots;
    add_scaled(at_knots + zero.bin * size, NULL, -zero.part, steps + zero.bin * size, size);
    for (int64_t bin = zero.bin - 1; bin >= 0; bin--)
        add_scaled(at_knots + bin * size, at_knots + (bin + 1) * size, -1, steps + bin * size, size);
    for (int64_t bin = zero.bin + 1; bin < bins; bin++)
        add_scaled(at_knots + bin * size, at_knots + (bin - 1) * size, 1, steps + (bin - 1) * size, size);
    for (int64_t row = 0; row < number->sizes.rows; row++, y += number->stride) {
        const float x = number->x[row * number->sizes.columns], clipped = soft_clip(x);
        const RampPlace place = ramp_place(number->knots, bins, x);
        for (int64_t i = 0, at = place.bin * size; i < size; i += LANES, at += LANES) {
            const Lanes lanes = first_lanes(size - i);
            store_some(y + i,
                       load_some(at_knots + at, lanes) + place.part * load_some(steps + at, lanes) +
                           clipped * load_some(slope + i, lanes),
                       lanes);
        }
    }
}

static void embed_column(const void *context, int64_t column, int thread) {
    const Work *work = context;
    const ColumnSizes sizes = column_sizes(work->call->op);
    const int64_t size = sizes.size;
    const float *x = work->data->in[COLUMNS_X], *weight = work->data->in[COLUMNS_WEIGHT];
    float *y = work->data->out[0];
    if (column < sizes.numbers) {
        const Number number = number_of(work, COLUMNS_X, column, thread);
        embed_number(&number, weight + column * size,
                     (const float *)work->data->in[COLUMNS_STEPS] + column * sizes.bins * size,
                     y + column * size);
        return;
    }
    for (int64_t at = column; at < (int64_t)sizes.rows * sizes.columns; at += sizes.columns) {
        const int row = category_row(sizes, x[at]);
        if (row < 0)
            memset(y + at * size, 0, (size_t)size * sizeof *y);
        else
            add_scaled(y + at * size, NULL, 1, weight + row * size, size);
    }
}

static bool forward(const CpuCall *call, const Operands *data) {
    parallel_for(call->threads, column_sizes(call->op).columns, embed_column, &(Work){call, data});
    return true;
}

const CpuKernel column_embedding_kernel = {&column_embedding_op, forward, prepare};

// A value lies between two knots, and gives each its share of dy. A step then gets all that lies beyond it,
// less what it moves zero by.
static void sum_number(const Number *number, const float *dy, float *dslope, float *dsteps) {
    const int64_t size = number->sizes.size;
    const int bins = number->sizes.bins;
    float *at_knots = memset(number->at_knots, 0, (size_t)((bins + 1) * size) * sizeof(float));
    for (int64_t row = 0; row < number->sizes.rows; row++, dy += number->stride) {
        const float x = number->x[row * number->sizes.columns];
        const RampPlace place = ramp_place(number->knots, bins, x);
        float *below = at_knots + place.bin * size, *above = below + size;
        add_scaled(dslope, dslope, soft_clip(x), dy, size);
        add_scaled(below, below, 1 - place.part, dy, size);
        add_scaled(above, above, place.part, dy, size);
    }
    for (int64_t knot = bins - 1; knot >= 0; knot--)
        add_scaled(at_knots + knot * size, at_knots + knot * size, 1, at_knots + (knot + 1) * size, size);
    const RampPlace zero = ramp_place(number->knots, bins, 0);
    for (int64_t bin = 0; bin < bins; bin++) {
        float *step = dsteps + bin * size;
        const float at_zero = bin < zero.bin ? 1 : bin == zero.bin ? zero.part : 0;
        for (int64_t i = 0; i < size; i++)
            step[i] += at_knots[(bin + 1) * size + i] - at_zero * at_knots[i];
    }
}

// Nothing says that two columns have no category in common, so one task takes them all.
static void sum_categories(const Work *work, ColumnSizes sizes) {
    const float *x = work->data->in[COLUMNS_BACKWARD_X], *dy = work->data->in[0];
    const int64_t size = sizes.size;
    for (int64_t start = 0; start < (int64_t)sizes.rows * sizes.columns; start += sizes.columns)
        for (int64_t at = start + sizes.numbers; at < start + sizes.columns; at++)
            if (category_row(sizes, x[at]) >= 0) {
                float *sums = (float *)work->data->out[COLUMNS_WEIGHT] + category_row(sizes, x[at]) * size;
                add_scaled(sums, sums, 1, dy + at * size, size);
            }
}

static void sum_column(const void *context, int64_t task, int thread) {
    const Work *work = context;
    const ColumnSizes sizes = column_sizes(work->call->op);
    const int64_t size = sizes.size, column = task - 1;
    if (task == 0) {
        sum_categories(work, sizes);
        return;
    }
    const Number number = number_of(work, COLUMNS_BACKWARD_X, column, thread);
    sum_number(&number, (const float *)work->data->in[0] + column * size,
               (float *)work->data->out[COLUMNS_WEIGHT] + column * size,
               (float *)work->data->out[COLUMNS_STEPS] + column * sizes.bins * size);
}

static bool backward(const CpuCall *call, const Operands *data) {
    for (int slot = COLUMNS_WEIGHT; slot <= COLUMNS_STEPS && !call->op->accumulate; slot++)
        if (data->out[slot])
            memset(data->out[slot], 0, (size_t)tensor_bytes(call->op->out[slot]));
    parallel_for(call->threads, 1 + column_sizes(call->op).numbers, sum_column, &(Work){call, data});
    return true;
}

const CpuKernel column_embedding_backward_kernel = {&column_embedding_backward_op, backward, prepare};
