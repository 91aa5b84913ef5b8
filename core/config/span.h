// A stretch of a run: 10s, 5m, 2h, 100 steps, 5 epochs or 10%.
#pragma once

#include "core/base/error.h"
#include "core/base/text.h"

typedef struct {
    enum { SPAN_NONE, SPAN_SECONDS, SPAN_STEPS, SPAN_EPOCHS, SPAN_PERCENT } unit;
    double amount;
} Span;

typedef struct {
    int64_t steps_per_epoch, steps;
} RunLength;

bool span_parse(const char *text, Span *span);
ShortText format_span(Span span);

// A span that is not in time, as whole steps; only a zero span gives 0.
int64_t span_steps(Span span, RunLength length);
