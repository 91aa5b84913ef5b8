#include "kernels/cpu/simd/totals.h"

#include "kernels/cpu/simd/vec.h"

TotalsPlan totals_plan(CpuCall *call, int64_t tasks) {
    if (!call->op->out[OP_TOTALS])
        return (TotalsPlan){0};
    const int64_t width = tensor_width(call->op->out[0]),
                  floats = tasks * 2 * width * (int64_t)(sizeof(double) / sizeof(float));
    return (TotalsPlan){tasks, width, workspace_reserve(call, floats),
                        threads_for_values(call->threads, floats)};
}

static double *partials_of(const TotalsPlan *plan, Totals totals, int64_t task) {
    return (double *)(void *)(totals.workspace + plan->partials) + task * 2 * plan->width;
}

enum { VECTORS = REGISTERS / 8, CHANNELS = VECTORS * LANES };

// The origin is the first row of x.
SPECIALISED void add_channels(const TotalsPlan *plan, Totals totals, const RowList *rows, Range channels,
                              bool has_partner, double *partials) {
    const float *a = totals.values + channels.begin, *x = has_partner ? totals.partner + channels.begin : a;
    const int64_t count = channels.end - channels.begin;
    Vec origins[VECTORS], sums[VECTORS] = {0}, products[VECTORS] = {0};
    Lanes lanes[VECTORS];
    UNROLLED
    for (int64_t v = 0; v < VECTORS; v++) {
        lanes[v] = first_lanes(max64(0, count - v * LANES));
        origins[v] = load_some(x + rows->starts[0] + v * LANES, lanes[v]);
    }
    for (int row = 0; row < rows->count; row++)
        UNROLLED
    for (int64_t v = 0; v < VECTORS; v++) {
        const int64_t at = rows->starts[row] + v * LANES;
        const Vec centred = load_some(x + at, lanes[v]) - origins[v],
                  value = has_partner ? load_some(a + at, lanes[v]) : centred;
        sums[v] += value;
        products[v] += value * centred;
    }
    float origin[CHANNELS], sum[CHANNELS], product[CHANNELS];
    UNROLLED
    for (int64_t v = 0; v < VECTORS; v++) {
        store(origin + v * LANES, origins[v]);
        store(sum + v * LANES, sums[v]);
        store(product + v * LANES, products[v]);
    }
    double *restrict all_sums = partials + channels.begin, *restrict all_products = all_sums + plan->width;
    for (int64_t c = 0; c < count; c++) {
        const Sums whole = uncentred((Sums){sum[c], product[c]}, origin[c], rows->count, has_partner);
        all_sums[c] += whole.values;
        all_products[c] += whole.products;
    }
}

void totals_add(const TotalsPlan *plan, Totals totals, int64_t task, RowList *rows) {
    double *partials = partials_of(plan, totals, task);
    for (int64_t c = rows->channels.begin; !rows->goes_on && c < rows->channels.end; c++)
        partials[c] = partials[plan->width + c] = 0;
    for (int64_t c = rows->channels.begin; rows->count && c < rows->channels.end; c += CHANNELS) {
        const Range channels = {c, min64(c + CHANNELS, rows->channels.end)};
        if (totals.partner)
            add_channels(plan, totals, rows, channels, true, partials);
        else
            add_channels(plan, totals, rows, channels, false, partials);
    }
    rows->count = 0;
    rows->goes_on = true;
}

void totals_add_range(const TotalsPlan *plan, Totals totals, int64_t task, Range rows) {
    RowList list = {{0, plan->width}};
    for (int64_t row = rows.begin; row < rows.end; row++) {
        list.starts[list.count++] = row * plan->width;
        if (list.count == COUNT_OF(list.starts) || row + 1 == rows.end)
            totals_add(plan, totals, task, &list);
    }
}

typedef struct {
    const TotalsPlan *plan;
    Totals totals;
} Joining;

static void join_share(const void *context, int64_t index, int thread) {
    (void)thread;
    const Joining *job = context;
    const Range share = even_share(2 * job->plan->width, job->plan->threads, index);
    double *restrict out = job->totals.out;
    for (int64_t i = share.begin; i < share.end; i++)
        out[i] = 0;
    for (int64_t task = 0; task < job->plan->tasks; task++) {
        const double *restrict partials = partials_of(job->plan, job->totals, task);
        for (int64_t i = share.begin; i < share.end; i++)
            out[i] += partials[i];
    }
}

void totals_finish(const TotalsPlan *plan, Totals totals) {
    if (plan->tasks)
        parallel_for(plan->threads, plan->threads, join_share, &(Joining){plan, totals});
}
