// Predictions as CSV or as JSON.
#pragma once

#include "core/report/event.h"
#include "datasets/queries.h"

typedef struct {
    FILE *out;
    const Preprocessing *known;
    bool json, all_probabilities, masks;
    bool line_by_line;
} PredictionFormat;

// Nothing for JSON.
void prediction_print_header(const PredictionFormat *format);

// `answer` holds a probability for each class, or a value for each target. For a query with a problem, that
// is printed in its place.
bool prediction_print(const PredictionFormat *format, const Query *query, const float *answer);

bool prediction_print_mask(const PredictionFormat *format, const Query *query, const char *mask);
