// What the host adds up from one head's outputs in an evaluation, for the metrics that a loss cannot sum as
// it goes.
#pragma once

#include "core/heads/ranking.h"

// For each value of a row. Its target is not missing in `count` samples.
typedef struct {
    double count;
    double actual, predicted, hits; // of a label
    double offsets, squares;        // of a number's distance from the training mean
    double squared_error;
} ColumnTally;

typedef struct {
    float actual, predicted;
} NumberPair;

enum { MOST_PAIRS = 1000 };

typedef struct {
    ColumnTally *columns; // [width]; NULL for classes, which have a confusion matrix
    Ranking ranking;      // of classes and labels. Of two classes, only the second is ranked
    NumberPair *pairs;    // [MOST_PAIRS], of the first number in every 2^thinning-th sample of this rank
    int pair_count, thinning;
} HeadTally;
