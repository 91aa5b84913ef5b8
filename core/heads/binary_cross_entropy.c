// A yes or a no for each of several labels.
#include "core/heads/class_weights.h"

typedef struct {
    Imbalance imbalance;
    double threshold;
    bool ignores_missing;
} Binary;

static const Option options[] = {
    IMBALANCE_OPTIONS,
    {OPTION(Binary, threshold, read_real), "0.5", "the probability above which a label is predicted",
     .above_min = true, .max = 1, .below_max = true},
    MISSING_OPTION(Binary, ignores_missing),
    {0},
};

// Of all the decisions, one for each label of each sample.
static double accuracy(HeadTotals totals) {
    return totals.sums[SUM_CORRECT] / totals.sums[SUM_TARGETS];
}

static double micro_f1(HeadTotals totals) {
    const double hits = totals.sums[SUM_TRUE_POSITIVES],
                 mistakes = totals.sums[SUM_TARGETS] - totals.sums[SUM_CORRECT];
    return hits > 0 ? 2 * hits / (2 * hits + mistakes) : 0;
}

// Where most labels are absent, always saying no is accurate, so F1 leads.
static const Metric metrics[] = {
    {"accuracy", "accuracy", "acc", accuracy, .rises = true, .is_share = true, .prominence = 1},
    {"micro_f1", "micro F1", "F1", micro_f1, .rises = true, .is_share = true, .prominence = 2},
    {0},
};

static const OpType *choose_op(const Head *head, bool has_sample_weights) {
    (void)head, (void)has_sample_weights;
    return &binary_cross_entropy_op;
}

static void sigmoid(const Head *head, float *row) {
    for (int i = 0; i < head_width(head); i++)
        row[i] = 1 / (1 + expf(-row[i]));
}

static void request(const void *settings, TargetRequest *target) {
    const Binary *own = settings;
    target->needs_shares = imbalance_needs_shares(&own->imbalance);
    target->may_be_missing = own->ignores_missing;
}

// A label's positives then weigh as much as its negatives.
static double balanced(double share, int labels) {
    (void)labels;
    return (1 - share) / share;
}

static bool bind(Head *head, const void *settings, Pool *pool) {
    const Binary *own = settings;
    head->attributes.threshold = (float)log(own->threshold / (1 - own->threshold));
    return imbalance_bind(head, &own->imbalance, balanced, pool);
}

static const HeadType label_head = {
    .target = TARGET_LABELS,
    .metrics = metrics,
    .op = choose_op,
    .divisor = share_present,
    .decode = sigmoid,
};

const LossType binary_cross_entropy_loss = {
    .word = "binary_cross_entropy",
    .options = options,
    .head = &label_head,
    .request = request,
    .bind = bind,
};
