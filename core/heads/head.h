// A head joins one of the model's outputs to a target field, through a loss. Declaring a `const LossType` in
// this folder is all it takes to add a loss.
#pragma once

#include "core/config/option.h"
#include "core/data/source.h"
#include "core/heads/average_precision.h"
#include "core/heads/tally.h"
#include "core/ops/loss.h"
#include "core/ops/suppression.h"

typedef struct Head Head;

// What was added up for one head.
typedef struct {
    const Head *head;
    const double *sums;               // [SUM_COUNT]
    const int64_t *confusion;         // [classes, classes], by true and predicted class; NULL while training
    const ClassPrecision *precisions; // [classes], of a detector; NULL while training
    const HeadTally *tally;           // NULL while training
    int64_t classes;                  // or the values in a row
} HeadTotals;

// The earliest kind of report that has a metric.
typedef enum { FROM_TRAINING, FROM_VALIDATION, FROM_EVAL } MetricScope;

typedef struct {
    const char *name;  // as in accuracy, train_accuracy and val_accuracy; NULL ends a list
    const char *title; // as it stands in a sentence
    const char *brief; // for a narrow column
    double (*value)(HeadTotals totals);
    bool (*applies)(const Head *head); // may be NULL
    MetricScope scope;
    bool rises, is_share;
    int prominence;   // above 0 it is drawn, and the highest stands beside the loss
    bool is_late;     // its columns end metrics.csv, so that the older ones keep their places
    bool is_baseline; // it is what the first metric would be without a model, so training cannot change it
} Metric;

// One head's scores in a report, where each has a prefix before its name.
typedef struct {
    const json_t *fields;
    const char *prefix;
} ScoreSheet;

// NaN where the report lacks it.
double sheet_score(ScoreSheet sheet, const char *name);

// "no better than" or "hardly better than", or NULL for a model whose error is clearly the smaller.
const char *against_baseline(double error, double baseline_error);

#define LEARNED_NOTHING                                                                   \
    "Train for longer or at another rate ('trainer lr-find' suggests one), and see with " \
    "'trainer check --data' that the inputs are what you meant"

// What the losses on one kind of target share.
typedef struct {
    TargetKind target;
    const Metric *metrics;
    const OpType *op;
    const OpType *plain_op; // may be NULL: a quicker one for I32 classes with no weights and no focal term

    // One sample's part of the loss's divisor, before its own weight.
    double (*divisor)(const Head *head, const void *target);

    // From one row of outputs to probabilities, or to numbers in the target's units. Boxes are decoded on
    // the device, and have none.
    void (*decode)(const Head *head, float *row);

    // Adds one sample, where head_is_tallied. It may overwrite the row of outputs.
    bool (*tally)(const Head *head, HeadTally *tally, float *row, const void *target);

    // What to try where the model does no better than the baseline, and otherwise an empty text. May be NULL.
    const char *(*advise)(Pool *pool, const Head *head, ScoreSheet scores);
} HeadType;

typedef struct {
    const char *word;
    const Option *options;
    const HeadType *head;
    void (*request)(const void *options, TargetRequest *request); // how to read the target; may be NULL

    // Fills in the head's attributes and class weights, once it has its field.
    bool (*bind)(Head *head, const void *options, Pool *pool);
} LossType;

struct Head {
    const char *name;             // of its output; NULL where the config has no `outputs`
    const Node *node, *loss_node; // for errors
    const LossType *loss;
    const void *options; // the loss's own
    double weight;
    int target; // its place among the targets

    // Set by heads_bind.
    const Field *field;
    LossAttributes attributes;
    SuppressionAttributes suppression; // of a detector
    const float *class_weights;        // may be NULL
    bool divisor_varies;               // from sample to sample
};

static inline const HeadType *head_type(const Head *head) {
    return head->loss->head;
}

// Mixed classes count as weights of the samples.
static inline const OpType *head_op(const Head *head, bool has_sample_weights) {
    const bool is_plain = head->field->dtype == DTYPE_I32 && !head->class_weights &&
                          head->attributes.focal == 0 && !has_sample_weights;
    return is_plain && head_type(head)->plain_op ? head_type(head)->plain_op : head_type(head)->op;
}

static inline bool head_finds_boxes(const Head *head) {
    return head_type(head)->target == TARGET_BOXES;
}

// The values in one row of its output; for a detector, the classes.
static inline int head_width(const Head *head) {
    return head->field->dtype == DTYPE_I32 || head_finds_boxes(head) ? head->field->codec.names.count
                                                                     : field_width(head->field);
}

static inline bool head_has_confusion(const Head *head) {
    return head_type(head)->target == TARGET_CLASS && head_width(head) <= MOST_CONFUSED_CLASSES;
}

static inline bool head_is_ranked(const Head *head) {
    const TargetKind kind = head_type(head)->target;
    return (kind == TARGET_CLASS || kind == TARGET_LABELS) && !field_has_places(head->field) &&
           head_width(head) <= MOST_CONFUSED_CLASSES;
}

static inline bool head_is_tallied(const Head *head) {
    return head_type(head)->target == TARGET_CLASS ? head_is_ranked(head) : head_type(head)->tally != NULL;
}

// Whether the baseline is known. Release 0.1.0 did not keep the shares of the classes.
static inline bool head_knows_means(const Head *head) {
    return head->field->codec.means != NULL;
}

static inline bool head_predicts_label(const Head *head, float probability) {
    return probability > 1 / (1 + expf(-head->attributes.threshold));
}

static inline int index_of_largest(const float *values, int count) {
    int best = 0;
    for (int i = 1; i < count; i++)
        best = values[i] > values[best] ? i : best;
    return best;
}

// The `divisor` of a row of values, of which NaNs count for nothing.
static inline double share_present(const Head *head, const void *target) {
    int present = 0;
    for (int i = 0; i < head_width(head); i++)
        present += !isnan(((const float *)target)[i]);
    return (double)present / head_width(head);
}

// A row of a loss's table, for a `bool` that says whether missing targets are ignored.
OptionReader read_missing_rule;
#define MISSING_OPTION(type, field)                                                       \
    {                                                                                     \
        "missing", read_missing_rule, offsetof(type, field), "error",                     \
            "ignore makes a missing target count for nothing", CHOICES("error", "ignore") \
    }
