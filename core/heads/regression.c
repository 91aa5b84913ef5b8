#include "core/heads/regression.h"

static double rmse(HeadTotals totals) {
    return sqrt(totals.sums[SUM_SQUARED_ERROR] / totals.sums[SUM_TARGETS]);
}

static double mae(HeadTotals totals) {
    return totals.sums[SUM_ABSOLUTE_ERROR] / totals.sums[SUM_TARGETS];
}

// The mean over the numbers of a row. One that never varies counts as 1 if it is met exactly, and else as 0.
static double r_squared(HeadTotals totals) {
    double sum = 0, count = 0;
    for (const ColumnTally *own = totals.tally->columns; own < totals.tally->columns + totals.classes; own++)
        if (own->count > 1) {
            const double spread = own->squares - own->offsets * own->offsets / own->count;
            sum += spread > 1e-12 * own->squares ? 1 - own->squared_error / spread : own->squared_error == 0;
            count++;
        }
    return sum / count;
}

// The RMSE of the training means.
static double baseline(HeadTotals totals) {
    double squares = 0, count = 0;
    for (const ColumnTally *own = totals.tally->columns; own < totals.tally->columns + totals.classes;
         own++) {
        squares += own->squares;
        count += own->count;
    }
    return sqrt(squares / count);
}

static const Metric metrics[] = {
    {"rmse", "RMSE", "rmse", rmse, .prominence = 1},
    {"mae", "MAE", "mae", mae},
    {"r2", "R2", "R2", r_squared, .scope = FROM_VALIDATION, .rises = true, .is_late = true},
    {"baseline", "baseline RMSE", "baseline", baseline, .scope = FROM_VALIDATION, .is_late = true,
     .is_baseline = true},
    {0},
};

static void to_own_units(const Head *head, float *row) {
    const Normalisation *scale = &head->field->codec.scale;
    for (int i = 0; i < scale->count; i++)
        row[i] = row[i] * scale->std[i] + scale->mean[i];
}

// A full list drops every other pair, and from then on takes half as many.
static void keep_pair(HeadTally *tally, NumberPair pair) {
    if ((int64_t)tally->columns->count % ((int64_t)1 << tally->thinning))
        return;
    tally->pairs[tally->pair_count++] = pair;
    if (tally->pair_count < MOST_PAIRS)
        return;
    tally->pair_count /= 2;
    tally->thinning++;
    for (int64_t i = 0; i < tally->pair_count; i++)
        tally->pairs[i] = tally->pairs[2 * i];
}

static bool tally(const Head *head, HeadTally *tally, float *row, const void *target) {
    const Codec *codec = &head->field->codec;
    const float *truth = target;
    for (int k = 0; k < head_width(head); k++) {
        if (isnan(truth[k]))
            continue;
        const double predicted = (double)row[k] * codec->scale.std[k] + codec->scale.mean[k],
                     offset = (double)truth[k] - codec->means[k];
        ColumnTally *own = &tally->columns[k];
        if (k == 0)
            keep_pair(tally, (NumberPair){truth[k], (float)predicted});
        own->count++;
        own->offsets += offset;
        own->squares += offset * offset;
        own->squared_error += (predicted - truth[k]) * (predicted - truth[k]);
    }
    return true;
}

static const char *advise(Pool *pool, const Head *head, ScoreSheet scores) {
    const double error = sheet_score(scores, "rmse"), without_model = sheet_score(scores, "baseline");
    const char *verdict = against_baseline(error, without_model);
    (void)head;
    return !verdict ? ""
                    : pool_format(pool,
                                  "the RMSE, %.4g, is %s the baseline of %.4g, which always answers the "
                                  "training mean. " LEARNED_NOTHING,
                                  error, verdict, without_model);
}

const HeadType number_head = {
    .target = TARGET_NUMBERS,
    .metrics = metrics,
    .op = &regression_op,
    .divisor = share_present,
    .decode = to_own_units,
    .tally = tally,
    .advise = advise,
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
