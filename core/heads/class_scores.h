// The metrics that classes and labels share, as scikit-learn defines them.
#pragma once

#include "core/heads/head.h"

// Samples, or pixels, for one class or label.
typedef struct {
    double all, actual, predicted, hits;
} ClassCounts;

// For a head with a confusion matrix, or with labels.
ClassCounts class_counts(HeadTotals totals, int label);

// NaN where it is not ranked, or where the samples all have it or all lack it.
RankedClass class_ranking(HeadTotals totals, int label);

// Of the targets or, for labels, of all the decisions: one for each label of each sample.
double share_correct(HeadTotals totals);

double macro_f1(HeadTotals totals);
double macro_auc(HeadTotals totals);

// clang-format off
#define RANKED_METRICS(is_counted, is_ranked)                                                              \
    {"f1", "macro F1", "macro F1", macro_f1, is_counted, LATE_SHARE},                                      \
    {"auc", "AUC", "AUC", macro_auc, is_ranked, .scope = FROM_VALIDATION, .rises = true, .is_late = true}
#define LATE_SHARE .scope = FROM_VALIDATION, .rises = true, .is_share = true, .is_late = true
// clang-format on

// A HeadType's `advise`, given what the baseline always answers and the balanced accuracy of a guess.
const char *advise_on_classes(Pool *pool, const Head *head, ScoreSheet scores, const char *answer,
                              double by_chance);
