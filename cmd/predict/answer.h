// One output's answer to one sample, in the terms that both forms of output need.
#pragma once

#include "core/engine/predictor.h"
#include "datasets/common/queries.h"

typedef struct {
    const char *name; // NULL where the model has no other
    const Head *head; // NULL for raw values
    const float *values;
    Shape shape; // of a batch of one
} Answer;

// For each sample.
static inline int answer_count(const Predictor *predictor) {
    return predictor->engine->network.model.graph.output_count;
}

// Without its values, and with the shape that the longest text would give it.
Answer answer_describe(const Predictor *predictor, int output);

// From the predictor's latest run.
Answer answer_of(const Predictor *predictor, int output, int sample);

static inline bool answer_is(const Answer *answer, TargetKind kind) {
    return answer->head && head_type(answer->head)->target == kind;
}

// An image's values are counted in PyTorch's order, with the channels first.
float answer_value(const Answer *answer, int64_t index);

int answer_likeliest(const Answer *answer);
bool answer_has_label(const Answer *answer, int label);
const char *answer_join_labels(Pool *pool, const Answer *answer, const char *separator);

typedef struct {
    int label;
    const char *name; // of that class
    float score;
    float sides[4]; // left, top, right and bottom, in the photo's pixels
} Detection;

// How many boxes a detector found. The likeliest is the first.
int answer_detections(const Answer *answer);
Detection answer_detection(const Answer *answer, const Query *query, int index);
