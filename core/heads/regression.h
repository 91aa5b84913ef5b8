// What every loss on numbers shares. They differ only in their RegressionCurve.
#pragma once

#include "core/heads/head.h"

typedef struct {
    bool standardize, ignores_missing;
} Regression;

// Rows of a table whose struct starts with a Regression.
// clang-format off
#define REGRESSION_OPTIONS                                                                          \
    {OPTION(Regression, standardize, read_bool), "true",                                            \
     "the model predicts each target in standard deviations from its mean"},                        \
    MISSING_OPTION(Regression, ignores_missing)
// clang-format on

extern const HeadType number_head;

void regression_request(const void *settings, TargetRequest *target);
