// An op's OP_TOTALS (see core/ops/batch_norm.h). Each task sums the rows that it has just written, which
// saves the batch norm a pass through memory.
#pragma once

#include "core/ops/batch_norm.h"
#include "kernels/cpu/kernel.h"

typedef struct {
    int64_t tasks, width; // no tasks where the op has no such output
    int64_t partials;     // in the workspace: F64[tasks, 2, width]
    int threads;
} TotalsPlan;

TotalsPlan totals_plan(CpuCall *call, int64_t tasks);

typedef struct {
    double *out; // NULL where none are wanted
    const float *values, *partner;
    float *workspace;
} Totals;

static inline Totals totals_of(const Operands *data) {
    return (Totals){data->out[OP_TOTALS], data->out[0], data->in[TOTALS_PARTNER], data->workspace};
}

// Of one channel.
typedef struct {
    double values, products;
} Sums;

// Float sums of products would cancel, so x is first taken from an origin near its mean. This puts that back.
// Without a partner, the values are x too.
static inline Sums uncentred(Sums centred, double origin, int64_t rows, bool has_partner) {
    const double values = centred.values + (has_partner ? 0 : (double)rows * origin);
    return (Sums){values, centred.products + origin * (has_partner ? values : values + centred.values)};
}

// Some channels of some rows, which start at these offsets in the values.
typedef struct {
    Range channels;
    int64_t starts[256];
    int count;
    bool goes_on; // the task has summed other rows before
} RowList;

// Sums the listed rows for a task, and empties the list.
void totals_add(const TotalsPlan *plan, Totals totals, int64_t task, RowList *rows);

// The whole of a task's share, where that is a run of rows.
void totals_add_range(const TotalsPlan *plan, Totals totals, int64_t task, Range rows);

// Joins the tasks' sums, in a fixed order.
void totals_finish(const TotalsPlan *plan, Totals totals);
