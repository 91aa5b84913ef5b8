#include "core/heads/regression.h"

static double rmse(HeadTotals totals) {
    return sqrt(totals.sums[SUM_SQUARED_ERROR] / totals.sums[SUM_TARGETS]);
}

static double mae(HeadTotals totals) {
    return totals.sums[SUM_ABSOLUTE_ERROR] / totals.sums[SUM_TARGETS];
}

static const Metric metrics[] = {
    {"rmse", "RMSE", "rmse", rmse, .prominence = 1},
    {"mae", "MAE", "mae", mae},
    {0},
};

static const OpType *choose_op(const Head *head, bool has_sample_weights) {
    (void)head, (void)has_sample_weights;
    return &regression_op;
}

static void to_own_units(const Head *head, float *row) {
    const Normalisation *scale = &head->field->codec.scale;
    for (int i = 0; i < scale->count; i++)
        row[i] = row[i] * scale->std[i] + scale->mean[i];
}

const HeadType number_head = {
    .target = TARGET_NUMBERS,
    .metrics = metrics,
    .op = choose_op,
    .divisor = share_present,
    .decode = to_own_units,
};

void regression_request(const void *settings, TargetRequest *target) {
    const Regression *own = settings;
    target->is_standardised = own->standardize;
    target->may_be_missing = own->ignores_missing;
}

static const Option options[] = {REGRESSION_OPTIONS, {0}};

static bool bind_mse(Head *head, const void *settings, Pool *pool) {
    (void)settings, (void)pool;
    head->attributes.curve = (RegressionCurve){.delta = INFINITY, .curvature = 1};
    return true;
}

static bool bind_mae(Head *head, const void *settings, Pool *pool) {
    (void)settings, (void)pool;
    head->attributes.curve = (RegressionCurve){.slope = 1};
    return true;
}

const LossType mse_loss = {
    .word = "mse",
    .options = options,
    .head = &number_head,
    .request = regression_request,
    .bind = bind_mse,
};

const LossType mae_loss = {
    .word = "mae",
    .options = options,
    .head = &number_head,
    .request = regression_request,
    .bind = bind_mae,
};
