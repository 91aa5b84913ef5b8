// The events of `predict`, each as a line of JSON. They are written straight to the stream, because a tree of
// Jansson's for each would cost more than a small model's answer does.
#pragma once

#include <stdio.h>

#include "cmd/predict/answer.h"

// For this sample of the predictor's latest run. `step` may be NULL, here and below.
bool json_print_answers(FILE *out, const char *input, const Predictor *predictor, int sample,
                        const Query *query, const int64_t *step);
bool json_print_boxes(FILE *out, const Query *query, const Answer *answer, const char *drawing,
                      const int64_t *step);
bool json_print_mask(FILE *out, const Query *query, const char *mask, const int64_t *step);
bool json_print_problem(FILE *out, const char *input, const char *problem);
