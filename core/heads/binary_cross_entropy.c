// A yes or a no for each of several labels.
#include "core/heads/class_scores.h"
#include "core/heads/class_weights.h"

typedef struct {
    Imbalance imbalance;
    double threshold;
    bool ignores_missing;
} Binary;

static const Option options[] = {
    IMBALANCE_OPTIONS,
    {OPTION(Binary, threshold, read_real), "0.5", "the probability above which a label is predicted",
     .above_min = true, FRACTION},
    MISSING_OPTION(Binary, ignores_missing),
    {0},
};

static double micro_f1(HeadTotals totals) {
    const double hits = totals.sums[SUM_TRUE_POSITIVES],
                 mistakes = totals.sums[SUM_TARGETS] - totals.sums[SUM_CORRECT];
    return hits > 0 ? 2 * hits / (2 * hits + mistakes) : 0;
}

// The mean over the labels of that of a yes and a no, where both occur.
static double balanced_accuracy(HeadTotals totals) {
    double sum = 0, count = 0;
    for (int label = 0; label < totals.classes; label++) {
        const ClassCounts own = class_counts(totals, label);
        const double lacking = own.all - own.actual;
        if (own.actual > 0 && lacking > 0) {
            sum += (own.hits / own.actual + (lacking - own.predicted + own.hits) / lacking) / 2;
            count++;
        }
    }
    return sum / count;
}

// The accuracy of giving each label the answer that is the commoner in training.
static double baseline(HeadTotals totals) {
    double right = 0, all = 0;
    for (int label = 0; label < totals.classes; label++) {
        const ClassCounts own = class_counts(totals, label);
        right += totals.head->field->codec.means[label] > 0.5F ? own.actual : own.all - own.actual;
        all += own.all;
    }
    return right / all;
}

// Where most labels are absent, always saying no is accurate, so F1 leads.
static const Metric metrics[] = {
    {"accuracy", "accuracy", "acc", share_correct, .rises = true, .is_share = true, .prominence = 1},
    {"micro_f1", "micro F1", "F1", micro_f1, .rises = true, .is_share = true, .prominence = 2},
    {"balanced_accuracy", "balanced accuracy", "bal acc", balanced_accuracy, LATE_SHARE},
    RANKED_METRICS(NULL, head_is_ranked),
    {"baseline", "baseline accuracy", "baseline", baseline, head_knows_means, LATE_SHARE,
     .is_baseline = true},
    {0},
};

static void sigmoid(const Head *head, float *row) {
    for (int i = 0; i < head_width(head); i++)
        row[i] = 1 / (1 + expf(-row[i]));
}

static bool tally(const Head *head, HeadTally *tally, float *row, const void *target) {
    const float *truth = target;
    const bool is_ranked = head_is_ranked(head);
    for (int k = 0; k < head_width(head); k++) {
        if (isnan(truth[k]))
            continue;
        const bool actual = truth[k] > 0.5F, predicted = row[k] > head->attributes.threshold;
        ColumnTally *own = &tally->columns[k];
        own->count++;
        own->actual += actual;
        own->predicted += predicted;
        own->hits += actual && predicted;
        if (is_ranked && !ranking_add(&tally->ranking, k, expf(row[k]), actual))
            return false;
    }
    return true;
}

static const char *advise(Pool *pool, const Head *head, ScoreSheet scores) {
    return advise_on_classes(pool, head, scores, "as most training samples do", 0.5);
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
    .op = &binary_cross_entropy_op,
    .divisor = share_present,
    .decode = sigmoid,
    .tally = tally,
    .advise = advise,
};

const LossType binary_cross_entropy_loss = {
    .word = "binary_cross_entropy",
    .options = options,
    .head = &label_head,
    .request = request,
    .bind = bind,
};
