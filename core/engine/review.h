// The samples of an evaluation that have the highest loss, with the model's answers to them.
#pragma once

#include "core/engine/pass.h"

typedef struct {
    Pool pool;
    double loss;
    int64_t record;
    // By head: a row of probabilities or numbers, one for each pixel, or a detector's rows of boxes.
    float *answers[MOST_OUTPUTS];
    int box_rows;
} Mistake;

// Set `wanted` in a zeroed one. It always needs review_free.
typedef struct {
    int wanted;
    bool keeps_masks; // otherwise a head with an answer for each place gets none
    Pool pool;
    Mistake *worst; // a heap with the least loss first, until it is sorted
    int count;
    const Split *split;
    int64_t record; // the latest that was seen
} Review;

// Comes before each split, which is evaluated in order.
static inline void review_begin(Review *review, const Split *split) {
    review->split = split;
    review->record = -1;
}

// Waits for a pass that was built for a review.
bool review_add(Review *review, const Heads *heads, Backend *backend, const Pass *pass, const Memory *memory);

// Puts the highest loss first; of equal ones, the earlier record.
void review_sort(Review *review);

void review_free(Review *review);
