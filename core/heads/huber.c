// Huber's loss: squared for small misses and linear for large ones, so that outliers pull less.
#include "core/heads/regression.h"

typedef struct {
    Regression regression;
    double delta;
} Huber;

static const Option options[] = {
    REGRESSION_OPTIONS,
    {OPTION(Huber, delta, read_real), "1", "the miss from which the loss is linear, in the model's own units",
     .above_min = true, .max = 1e30},
    {0},
};

static bool bind(Head *head, const void *settings, Pool *pool) {
    const float delta = (float)((const Huber *)settings)->delta;
    (void)pool;
    head->attributes.curve = (RegressionCurve){.delta = delta, .curvature = 0.5F, .slope = delta};
    return true;
}

const LossType huber_loss = {
    .word = "huber",
    .options = options,
    .head = &number_head,
    .request = regression_request,
    .bind = bind,
};
