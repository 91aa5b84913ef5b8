// Cross-entropy over classes: for a sample, or for each of its pixels or steps.
#include "core/heads/class_scores.h"
#include "core/heads/class_weights.h"

typedef struct {
    Imbalance imbalance;
    double label_smoothing;
    bool ignores_missing;
} CrossEntropy;

static const Option options[] = {
    {OPTION(CrossEntropy, label_smoothing, read_real), "0", "the share of each label spread over all classes",
     .max = 1},
    IMBALANCE_OPTIONS,
    MISSING_OPTION(CrossEntropy, ignores_missing),
    {0},
};

static double error_rate(HeadTotals totals) {
    return 1 - share_correct(totals);
}

static double perplexity(HeadTotals totals) {
    return exp(totals.sums[SUM_LOG_LOSS] / totals.sums[SUM_TARGETS]);
}

// The mean, over the classes that are there or are predicted, of their intersection over their union.
static double mean_iou(HeadTotals totals) {
    double sum = 0, present = 0;
    for (int label = 0; label < totals.classes; label++) {
        const ClassCounts own = class_counts(totals, label);
        sum += own.hits > 0 ? own.hits / (own.actual + own.predicted - own.hits) : 0;
        present += own.actual + own.predicted > 0;
    }
    return sum / present;
}

// The mean, over the classes that are there, of the share of each that is recognised.
static double balanced_accuracy(HeadTotals totals) {
    double sum = 0, present = 0;
    for (int label = 0; label < totals.classes; label++) {
        const ClassCounts own = class_counts(totals, label);
        sum += own.hits > 0 ? own.hits / own.actual : 0;
        present += own.actual > 0;
    }
    return sum / present;
}

static int commonest_class(const Head *head) {
    return index_of_largest(head->field->codec.means, head_width(head));
}

static double baseline(HeadTotals totals) {
    const ClassCounts counts = class_counts(totals, commonest_class(totals.head));
    return counts.actual / counts.all;
}

static bool has_baseline(const Head *head) {
    return head_has_confusion(head) && head_knows_means(head);
}

static bool is_of_tokens(const Head *head) {
    return head->field->codec.kind == CODEC_TOKENIZER;
}

static bool is_of_pixels(const Head *head) {
    return field_has_places(head->field) && !is_of_tokens(head) && head_has_confusion(head);
}

static const Metric metrics[] = {
    {"accuracy", "accuracy", "acc", share_correct, .rises = true, .is_share = true, .prominence = 1},
    {"perplexity", "perplexity", "ppl", perplexity, is_of_tokens, .prominence = 2},
    {"miou", "mean IoU", "mIoU", mean_iou, is_of_pixels, .scope = FROM_VALIDATION, .rises = true,
     .is_share = true, .prominence = 2},
    {"error_rate", "error rate", "errors", error_rate, .scope = FROM_EVAL, .is_share = true},
    {"balanced_accuracy", "balanced accuracy", "bal acc", balanced_accuracy, head_is_ranked, LATE_SHARE},
    RANKED_METRICS(head_is_ranked, head_is_ranked),
    {"baseline", "baseline accuracy", "baseline", baseline, has_baseline, LATE_SHARE, .is_baseline = true},
    {0},
};

static double divisor(const Head *head, const void *target) {
    const int32_t *labels = target;
    const int64_t places = shape_count(head->field->shape);
    if (head->field->dtype != DTYPE_I32)
        return 1;
    int64_t present = 0;
    double weights = 0;
    for (int64_t i = 0; i < places; i++)
        present += labels[i] >= 0;
    for (int64_t i = 0; head->class_weights && i < places; i++)
        weights += labels[i] < 0 ? 0 : head->class_weights[labels[i]];
    return head->class_weights ? weights : (double)present;
}

static void softmax(const Head *head, float *row) {
    const int count = head_width(head);
    float largest = row[0];
    double sum = 0;
    for (int i = 1; i < count; i++)
        largest = fmaxf(largest, row[i]);
    for (int i = 0; i < count; i++)
        sum += row[i] = expf(row[i] - largest);
    for (int i = 0; i < count; i++)
        row[i] = (float)(row[i] / sum);
}

// The rest of the likeliest class is summed apart, since 1 - p would round to 0 for a model that is sure.
static bool tally(const Head *head, HeadTally *tally, float *row, const void *target) {
    const int classes = head_width(head), likeliest = index_of_largest(row, classes),
              truth = head->field->dtype == DTYPE_I32 ? *(const int32_t *)target
                                                      : index_of_largest(target, classes);
    const float largest = row[likeliest];
    float others = 0;
    bool ok = true;
    for (int k = 0; k < classes; k++) {
        row[k] = expf(row[k] - largest);
        others += k == likeliest ? 0 : row[k];
    }
    const int first_ranked = classes == 2 ? 1 : 0;
    for (int k = first_ranked; ok && truth >= 0 && k < classes; k++)
        ok = ranking_add(&tally->ranking, k, k == likeliest ? 1 / others : row[k] / (others - row[k] + 1),
                         k == truth);
    return ok;
}

static const char *advise(Pool *pool, const Head *head, ScoreSheet scores) {
    const char *answer =
        has_baseline(head)
            ? pool_format(pool, "'%.100s'", head->field->codec.names.names[commonest_class(head)])
            : "";
    return answer && *answer ? advise_on_classes(pool, head, scores, answer, 1.0 / head_width(head)) : answer;
}

static void request(const void *settings, TargetRequest *target) {
    const CrossEntropy *own = settings;
    target->needs_shares = imbalance_needs_shares(&own->imbalance);
    target->may_be_missing = own->ignores_missing;
}

// As scikit-learn's: every class then weighs the same in all.
static double balanced(double share, int classes) {
    return 1 / (share * classes);
}

static bool bind(Head *head, const void *settings, Pool *pool) {
    const CrossEntropy *own = settings;
    head->attributes.label_smoothing = own->label_smoothing;
    head->divisor_varies |= own->imbalance.class_weights != NULL;
    return imbalance_bind(head, &own->imbalance, balanced, pool);
}

static const HeadType class_head = {
    .target = TARGET_CLASS,
    .metrics = metrics,
    .op = &weighted_cross_entropy_op,
    .plain_op = &cross_entropy_op,
    .divisor = divisor,
    .decode = softmax,
    .tally = tally,
    .advise = advise,
};

const LossType cross_entropy_loss = {
    .word = "cross_entropy",
    .options = options,
    .head = &class_head,
    .request = request,
    .bind = bind,
};
