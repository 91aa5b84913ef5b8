// `--submission`: answers under the names that the training table has for its id and its targets, as
// competitions want them.
#pragma once

#include <stdio.h>

#include "cmd/job.h"
#include "cmd/predict/answer.h"

typedef struct {
    const Predictor *predictor;
    const char *id, *label_separator; // the second may be NULL
    bool of_probabilities;
} Submission;

// Refuses a model that was not trained on a table, or whose config names no id.
bool submission_begin(Submission *submission, const Job *job);

void submission_print_header(FILE *out, const Submission *submission);

// A query with a problem gets empty cells.
bool submission_print(FILE *out, const Submission *submission, const Query *query, int sample);
