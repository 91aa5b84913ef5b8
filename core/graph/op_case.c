#include "core/graph/op_case.h"

#include <math.h>
#include <string.h>

#include "core/base/random.h"
#include "core/ops/pointwise.h"

const StepValues op_case_step = {.random_key = 0x5eed,
                                 .first_sample = 3,
                                 .continues = true,
                                 .learning_rate = 0.3F,
                                 .momentum = 0.85F,
                                 .first_correction = {0.4F, 0.3F},
                                 .second_correction = {0.2F, 0.1F},
                                 .average_rate = 0.3F,
                                 .loss_weights = {0.125F, 0.4F}};

// In fp32, long sums and Winograd transforms stay under half of this. The other precisions get four
// roundings: of the weights, the product, the result and its gate. A misplaced or missing term is far larger
// than any of them.
double op_tolerance(const OpType *type, const Tensor *tensor, Precision precision) {
    if (precision == PRECISION_FP32 || (type->only_f32 && !dtype_is_half(tensor->dtype)) ||
        (precision == PRECISION_TF32 && !type->flops))
        return 3e-5;
    return 4 * (precision == PRECISION_BF16 ? 0x1p-8 : 0x1p-11);
}

double reference_get(const Tensor *tensor, const void *values, int64_t index) {
    switch (tensor->dtype) {
    case DTYPE_U8:
        return ((const uint8_t *)values)[index];
    case DTYPE_I32:
        return ((const int32_t *)values)[index];
    case DTYPE_I64:
        return (double)((const int64_t *)values)[index];
    default:
        return ((const double *)values)[index];
    }
}

// Rounds to the tensor's type, so that a backend and the reference start from exactly the same values.
static double as_stored(const Tensor *tensor, double value) {
    float stored = 0;
    if (tensor->dtype == DTYPE_F64)
        return value;
    number_store(float_type_of(tensor), &stored, 0, (float)value);
    return number_at(float_type_of(tensor), &stored, 0);
}

static void *random_values(Graph *graph, const Tensor *tensor, double low, double high) {
    void *values = POOL_NEW(graph->pool, double, tensor_count(tensor));
    uint64_t key = random_bits((uint64_t)tensor_count(tensor), (uint64_t)tensor->id);
    for (int64_t i = 0; values && i < tensor_count(tensor); i++) {
        double unit = random_unit(key, (uint64_t)i),
               value = low == high ? 2 * unit - 1 : low + (high - low) * unit;
        if (tensor->dtype == DTYPE_U8)
            ((uint8_t *)values)[i] = (uint8_t)value;
        else if (tensor->dtype == DTYPE_I32)
            ((int32_t *)values)[i] = (int32_t)value;
        else if (tensor->dtype == DTYPE_I64)
            ((int64_t *)values)[i] = (int64_t)value;
        else
            ((double *)values)[i] = as_stored(tensor, value);
    }
    return values;
}

static bool random_operand(Graph *graph, Tensor description, double low, double high, Tensor **tensor,
                           void **values) {
    *tensor = graph_tensor(graph, description);
    *values = *tensor ? random_values(graph, *tensor, low, high) : NULL;
    return *values != NULL;
}

static bool random_like(Graph *graph, const Tensor *model, Tensor **tensor, void **values) {
    return random_operand(graph, (Tensor){model->shape, model->dtype, .storage = model->storage}, 0, 0,
                          tensor, values);
}

static void clear_some_rows(const Tensor *tensor, double *values) {
    for (int64_t row = 0; row < tensor_rows(tensor); row++)
        if (random_unit((uint64_t)tensor->id, (uint64_t)row) < 0.5)
            memset(values + row * tensor_width(tensor), 0, (size_t)tensor_width(tensor) * sizeof *values);
}

static void copy_records(const Tensor *tensor, const void *records, void *values) {
    if (tensor->dtype != DTYPE_F32)
        memcpy(values, records, (size_t)tensor_bytes(tensor));
    for (int64_t i = 0; tensor->dtype == DTYPE_F32 && i < tensor_count(tensor); i++)
        ((double *)values)[i] = ((const float *)records)[i];
}

static bool build_forward(Graph *graph, const OpType *type, const OpSample *sample, DType activations,
                          OpCase *out) {
    Op op = {type, sample->attributes, .activation = sample->activation, .output_dtype = activations,
             .training = !sample->evaluating};
    *out = (OpCase){.data.step = &op_case_step};
    for (int i = 0; i < OP_INPUTS; i++) {
        Tensor description = {.shape = sample->in[i].shape, .dtype = sample->in[i].dtype};
        bool is_activation = !type->only_f32 && (i == 0 || i == OP_ADDEND || type->joins);
        if (description.dtype == DTYPE_F32 && !is_activation)
            description.storage = STORAGE_PARAMETERS;
        if (dtype_is_half(description.dtype) ||
            (description.dtype == DTYPE_F32 && is_activation && !type->takes_raw))
            description.dtype = activations;
        if (description.shape.rank && !random_operand(graph, description, sample->in[i].low,
                                                      sample->in[i].high, &op.in[i], &out->data.in[i]))
            return false;
        if (op.in[i] && sample->in[i].records)
            copy_records(op.in[i], sample->in[i].records, out->data.in[i]);
    }
    if (sample->has_zero_rows && op.in[0])
        clear_some_rows(op.in[0], out->data.in[0]);
    for (int64_t i = 0; sample->has_holes && op.in[1] && i < tensor_count(op.in[1]); i += 3)
        ((double *)out->data.in[1])[i] = NAN;
    const Op *added = graph_add(graph, op);
    if (!added)
        return false;
    out->op = *added;
    for (int i = 0; i < OP_OUTPUTS; i++) {
        out->data.out[i] = added->out[i] ? random_values(graph, added->out[i], 0, 0) : NULL;
        if (added->out[i] && !out->data.out[i])
            return false;
    }
    return true;
}

static void *values_in(const OpCase *test, const Tensor *tensor) {
    for (int i = 0; i < OP_INPUTS; i++)
        if (test->op.in[i] == tensor)
            return test->data.in[i];
    for (int i = 0; i < OP_OUTPUTS; i++)
        if (test->op.out[i] == tensor)
            return test->data.out[i];
    return NULL;
}

static bool has_gradient(const Op *op, int slot) {
    return op->in[slot] && op->in[slot]->dtype != DTYPE_I32 && (slot > 0 || !op->type->takes_raw);
}

// Replaces a forward case with its backward case.
static bool build_backward(Graph *graph, const OpSample *sample, CaseVariant variant, OpCase *test) {
    const OpCase forward = *test;
    Tensor *dy = NULL;
    void *dy_values = NULL;
    if (!op_case_run_reference(graph->pool, &forward) ||
        !random_like(graph, forward.op.out[0], &dy, &dy_values))
        return false;
    if (sample->has_zero_rows)
        clear_some_rows(dy, dy_values);
    double *y = forward.data.out[0];
    for (int64_t i = 0; dtype_is_half(dy->dtype) && i < tensor_count(dy); i++)
        y[i] = as_stored(dy, y[i]);
    *test = (OpCase){forward.op.type->gradient(&forward.op, dy), {.step = &op_case_step}};
    test->op.training = true;
    test->op.accumulate = variant == CASE_BACKWARD_FUSED && !forward.op.type->joins;
    for (int i = 0; i < OP_INPUTS; i++)
        if (test->op.in[i])
            test->data.in[i] = test->op.in[i] == dy ? dy_values : values_in(&forward, test->op.in[i]);
    for (int i = 0; i < OP_OWN_OUTPUTS; i++) {
        bool wanted = has_gradient(&forward.op, i) &&
                      variant != (i == 0 ? CASE_BACKWARD_PARAMETERS : CASE_BACKWARD_INPUT);
        Tensor gradient = wanted ? tensor_like(forward.op.in[i]) : (Tensor){0};
        if (variant == CASE_BACKWARD_PARAMETERS && forward.op.type->is_linear)
            gradient.dtype = dy->dtype;
        if (wanted && !random_like(graph, &gradient, &test->op.out[i], &test->data.out[i]))
            return false;
    }
    return true;
}

// ReLU has a fast path of its own in most kernels, so samples take turns between it and another.
static bool add_epilogue(Graph *graph, int sample, bool gated, OpCase *test) {
    Op *op = &test->op;
    if (!op->type->has_epilogue || op->in[OP_ADDEND])
        return true;
    if (gated && !op->in[OP_GATE] &&
        !random_like(graph, op->out[0], &op->in[OP_GATE], &test->data.in[OP_GATE]))
        return false;
    if (op->activation.kind == ACTIVATION_NONE)
        op->activation = (Activation){sample % 2 ? ACTIVATION_ELU : ACTIVATION_RELU, 1};
    return random_like(graph, op->out[0], &op->in[OP_ADDEND], &test->data.in[OP_ADDEND]);
}

bool op_case_build(Graph *graph, const OpType *type, int sample, CaseVariant variant, DType activations,
                   OpCase *out) {
    if (!build_forward(graph, type, &type->samples[sample], activations, out))
        return false;
    bool backward = variant >= CASE_BACKWARD,
         has_both_gradients =
             has_gradient(&out->op, 0) && (has_gradient(&out->op, 1) || has_gradient(&out->op, 2));
    if ((variant == CASE_FORWARD_FUSED && !type->has_epilogue) ||
        (backward && (!type->gradient || !out->op.training || op_is_sum(&out->op))) ||
        (variant >= CASE_BACKWARD_PARAMETERS && !has_both_gradients)) {
        out->op.type = NULL;
        return true;
    }
    bool fused = variant == CASE_FORWARD_FUSED || variant == CASE_BACKWARD_FUSED;
    return (!backward || build_backward(graph, &type->samples[sample], variant, out)) &&
           (!fused || add_epilogue(graph, sample, backward, out));
}

static void apply_epilogue(const Op *op, const Operands *data) {
    const double *addend = data->in[OP_ADDEND], *gate = data->in[OP_GATE];
    double *y = data->out[0];
    for (int64_t i = 0; i < tensor_count(op->out[0]); i++) {
        double value = y[i] + (addend ? addend[i] : 0);
        y[i] = gate ? value * activation_slope(op->activation, gate[i])
                    : activation_value(op->activation, value);
    }
}

bool op_case_run_reference(Pool *pool, const OpCase *test) {
    const Op *op = &test->op;
    const double *before[OP_OUTPUTS] = {0};
    for (int i = 0; i < OP_OUTPUTS; i++) {
        size_t bytes = op->out[i] ? (size_t)tensor_count(op->out[i]) * sizeof(double) : 0;
        if (bytes && i > 0 && op->accumulate) {
            before[i] = pool_copy(pool, test->data.out[i], bytes);
            if (!before[i])
                return false;
        }
        if (bytes)
            memset(test->data.out[i], 0, bytes);
    }
    op->type->reference(op, &test->data);
    for (int i = 0; i < OP_OUTPUTS; i++)
        for (int64_t j = 0; before[i] && j < tensor_count(op->out[i]); j++)
            ((double *)test->data.out[i])[j] += before[i][j];
    if (op->type->has_epilogue && op->out[0])
        apply_epilogue(op, &test->data);
    return true;
}
