// How a model's scores rank the samples that have a class above those that lack it, for ROC and
// precision-recall curves and the areas under them.
//
// Equal scores are counted together, and that is exact. Once there are too many different ones, all lose
// their last bits until they fit. How many bits depends only on the scores, and not on their order or on the
// ranks that they came from.
#pragma once

#include "core/base/pool.h"

typedef struct {
    uint64_t key; // the class, then the bits of the score, and last whether the samples have the class
    int64_t count;
} RankedCount;

// Set `classes` in a zeroed one. It always needs ranking_free.
typedef struct {
    int classes;
    int64_t lost_bits;
    RankedCount *counts;
    int64_t count, capacity;
} Ranking;

// `odds` is p / (1 - p), which keeps its precision at both ends.
bool ranking_add(Ranking *ranking, int label, float odds, bool has_label);

// Adds those of another ranking of the same classes. Raise `lost_bits` to the other's first.
bool ranking_merge(Ranking *ranking, const RankedCount *counts, int64_t count);

// Comes before the functions below.
void ranking_sort(Ranking *ranking);

// It can then be used again.
void ranking_clear(Ranking *ranking);
void ranking_free(Ranking *ranking);

// What a threshold on the score finds.
typedef struct {
    double recall, false_alarms, precision; // the second is a share of the samples that lack the class
} Threshold;

enum { CURVE_STEPS = 100 };

// The figures are NaN unless some samples have the class and some lack it.
typedef struct {
    double auc, average_precision;
    Threshold curve[CURVE_STEPS + 2]; // from the strictest on
    int points;
} RankedClass;

RankedClass ranking_of_class(const Ranking *ranking, int label);
