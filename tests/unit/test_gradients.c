// Each backward reference kernel against central differences of its forward one, in double precision.
#include "tests/unit/unit.h"

#include <math.h>
#include <string.h>

#include "core/base/random.h"
#include "core/graph/op_case.h"
#include "core/ops/loss.h"

static const double nudge = 1e-7, tolerance = 1e-6;

// The scalar whose gradient is checked, after running the forward case.
typedef double Objective(const OpCase *forward, const double *weights);

// The objective, on a copy of the inputs: an op may rewrite one, as an LSTM does its state.
static double evaluate(Pool *pool, const OpCase *forward, Objective *objective, const double *weights) {
    OpCase copy = *forward;
    for (int i = 0; i < OP_INPUTS; i++)
        if (copy.op.in[i])
            assert_ok(copy.data.in[i] = pool_copy(pool, copy.data.in[i],
                                                  (size_t)tensor_count(copy.op.in[i]) * sizeof(double)));
    assert_ok(op_case_run_reference(pool, &copy));
    return objective(&copy, weights);
}

// Compares the slope along a random direction of input `slot`, which tests all its values at once.
static void check_direction(Pool *pool, const OpCase *forward, int slot, const double *gradient,
                            Objective *objective, const double *weights) {
    int64_t count = tensor_count(forward->op.in[slot]);
    double *x = forward->data.in[slot], *start = pool_copy(pool, x, (size_t)count * sizeof *x);
    double expected = 0, size = 0, sides[2];
    assert_ok(start);
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; i < count; i++)
            x[i] = start[i] + (side ? -nudge : nudge) * (2 * random_unit(1, (uint64_t)i) - 1);
        sides[side] = evaluate(pool, forward, objective, weights);
    }
    memcpy(x, start, (size_t)count * sizeof *x);
    for (int64_t i = 0; i < count; i++) {
        expected += gradient[i] * (2 * random_unit(1, (uint64_t)i) - 1);
        size += gradient[i] * gradient[i];
    }
    double measured = (sides[0] - sides[1]) / (2 * nudge), rounding = 1e-14 * fabs(sides[0]) / nudge;
    assert_ok(size > 0 || fail("the gradient of input %d is all zeros", slot));
    assert_ok(fabs(measured - expected) <= tolerance * sqrt(size) + rounding ||
              fail("input %d: the gradient says %.12g, differences say %.12g", slot, expected, measured));
}

static double weighted_output(const OpCase *forward, const double *weights) {
    long double sum = 0;
    for (int64_t i = 0; i < tensor_count(forward->op.out[0]); i++)
        sum += weights[i] * ((const double *)forward->data.out[0])[i];
    return (double)sum;
}

static void backward_matches_differences(void **state) {
    const OpType *type = *state;
    for (int sample = 0; sample < type->sample_count; sample++) {
        Pool pool = {0};
        OpCase forward, backward;
        assert_ok(op_case_build(&(Graph){&pool}, type, sample, CASE_FORWARD, DTYPE_F32, &forward));
        assert_ok(op_case_build(&(Graph){&pool}, type, sample, CASE_BACKWARD, DTYPE_F32, &backward));
        assert_ok(!backward.op.type || op_case_run_reference(&pool, &backward));
        for (int slot = 0; backward.op.type && slot < OP_OWN_OUTPUTS; slot++)
            if (backward.op.out[slot])
                check_direction(&pool, &forward, slot, backward.data.out[slot], weighted_output,
                                backward.data.in[0]);
        pool_free(&pool);
    }
}

static double scaled_loss(const OpCase *forward, const double *weights) {
    (void)weights;
    double *sums = forward->data.in[LOSS_SUMS], loss = sums[SUM_LOSS];
    sums[SUM_LOSS] = 0;
    const double *scaler = forward->data.in[LOSS_SCALER];
    return loss * forward->data.step->loss_weights[loss_attributes(&forward->op)->output] *
           (scaler ? *scaler : 1);
}

static void loss_gradient_matches_differences(void **state) {
    const OpType *type = *state;
    for (int sample = 0; sample < type->sample_count; sample++) {
        Pool pool = {0};
        OpCase loss;
        assert_ok(op_case_build(&(Graph){&pool}, type, sample, CASE_FORWARD, DTYPE_F32, &loss));
        int width = tensor_width(loss.op.in[LOSS_OUTPUTS]);
        for (int i = 0; type == &regression_op && i < width;
             i++) // so that the reported units are the trained ones
            ((double *)loss.data.in[LOSS_SCALING])[width + i] = 1;
        if (loss.op.training) {
            assert_ok(op_case_run_reference(&pool, &loss));
            scaled_loss(&loss, NULL);
            const double *gradient =
                pool_copy(&pool, loss.data.out[0], (size_t)tensor_count(loss.op.out[0]) * sizeof(double));
            assert_ok(gradient);
            check_direction(&pool, &loss, LOSS_OUTPUTS, gradient, scaled_loss, NULL);
        }
        pool_free(&pool);
    }
}

static bool has_gradient(const OpType *type) {
    return type->gradient != NULL;
}

static bool is_loss(const OpType *type) {
    return type->is_loss;
}

int test_gradients(void) {
    if (is_sanitized()) // test_ops runs the same kernels on the same samples
        return 0;
    return run_for_op_types("gradients", backward_matches_differences, has_gradient) +
           run_for_op_types("loss gradients", loss_gradient_matches_differences, is_loss);
}
