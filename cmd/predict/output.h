// Predictions as CSV or as JSON.
#pragma once

#include <stdio.h>

#include "core/engine/predictor.h"
#include "datasets/common/queries.h"

typedef struct {
    FILE *out;
    const Predictor *predictor;
    bool json, all_probabilities, masks, boxes;
    bool line_by_line;
    const Heads *judged; // those whose truths the queries bring; may be NULL
    const int64_t *step; // of the weights, where they change; otherwise NULL
} PredictionFormat;

// Nothing for JSON.
void prediction_print_header(const PredictionFormat *format);

// The answers to this sample of the predictor's latest run. For a query with a problem, that is printed in
// their place.
bool prediction_print(const PredictionFormat *format, const Query *query, int sample);

bool prediction_print_mask(const PredictionFormat *format, const Query *query, const char *mask);

// `drawing` is the path of the photo with its boxes, or NULL.
bool prediction_print_boxes(const PredictionFormat *format, const Query *query, int sample,
                            const char *drawing);
