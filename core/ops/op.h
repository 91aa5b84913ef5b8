// An op is one coarse step of computation. Its type says what it means: shapes, gradient, a plain
// reference kernel, and samples to test with. Backends say how to do it fast.
#pragma once

#include "core/base/error.h"
#include "core/ops/activation.h"
#include "core/ops/onnx.h"

// The last two inputs belong to the epilogue, which an op applies to out[0] as it stores it:
//
//     value = result + addend
//     out   = gate ? value * activation'(gate) : activation(value)
//
// Fusion only ever fills in an epilogue, and runs after autodiff, so gradient rules never meet one.
enum { OP_OWN_INPUTS = 5, OP_ADDEND = OP_OWN_INPUTS, OP_GATE, OP_INPUTS, OP_OUTPUTS = 3 };

typedef struct OpType OpType;

typedef struct {
    const OpType *type;
    const void *attributes;                  // the struct that the type's header declares
    Tensor *in[OP_INPUTS], *out[OP_OUTPUTS]; // NULL where optional and absent
    Activation activation;
    DType output_dtype; // for the op that makes the first activation; the others follow their input
    bool training;
    bool accumulate;   // a backward op adds to the parameter gradients, out[1] onwards
    const char *layer; // for messages
} Op;

// What changes from one pass to the next. It travels to the device at the head of each batch.
typedef struct {
    uint64_t random_key;
    int32_t first_sample; // this pass's place in the whole batch
    float sample_weight;  // 1 / targets in the whole batch
    int32_t time;         // the steps of this pass's sequences, where that varies
    int32_t continues;    // its samples go on from the carried state, rather than from zeros
    float learning_rate, momentum;
    float first_correction[2], second_correction[2]; // Adam's 1 - beta^updates; [1] for what thawed late
    float average_rate;                              // how far the averaged weights move
} StepValues;

// The addresses of an op's tensors, for one call.
typedef struct {
    void *in[OP_INPUTS], *out[OP_OUTPUTS];
    void *workspace;
    const StepValues *step;
} Operands;

// A test case: inputs are filled at random from [low, high), or [-1, 1) where both are zero.
typedef struct {
    const void *attributes;
    struct {
        Shape shape;
        DType dtype;
        double low, high;
    } in[OP_INPUTS];
    Activation activation;
    bool evaluating;
    bool has_zero_rows; // half of those of the first input and of the output's gradient
} OpSample;

struct OpType {
    const char *name;

    // Describes the outputs, or refuses inputs that do not fit. Backward ops need none.
    bool (*infer)(const Op *op, Tensor out[OP_OUTPUTS]);

    // The op whose out[i] will be the gradient of `forward->in[i]`, given that of out[0].
    // Autodiff fills in those outputs that are needed.
    Op (*gradient)(const Op *forward, Tensor *output_gradient);

    // The definition of the op, without the epilogue. Every float tensor is an array of double here,
    // and outputs start at zero.
    void (*reference)(const Op *op, const Operands *data);

    double (*flops)(const Op *op); // of products only; may be NULL

    // Writes the op as ONNX nodes for evaluation, and returns out[0]. Only ops that layers make need it.
    OnnxValue (*onnx)(const Op *op, Onnx *onnx);

    const OpSample *samples;
    int sample_count;

    bool has_epilogue;
    bool in_place;             // out[0] may share memory with in[0]
    bool is_view;              // out[0] always does, and there is nothing to run
    bool joins;                // in[1] is an activation too, not a parameter
    bool only_f32;             // it works on parameters, which never have a lower precision
    bool training_only;        // the identity when evaluating
    bool onnx_covers_previous; // its ONNX form also stands for the op before it, whose only reader it is
};

#define OP_SAMPLES(array) .samples = (array), .sample_count = COUNT_OF(array)

// Every op type, from a list that the Makefile generates. It ends with NULL.
extern const OpType *const op_types[];

// The `infer` of an op that only works in place.
bool infer_no_outputs(const Op *op, Tensor out[OP_OUTPUTS]);

// The `infer` of an op whose one output is shaped like its first input.
bool infer_same_shape(const Op *op, Tensor out[OP_OUTPUTS]);

static inline double op_flops(const Op *op) {
    return op->type->flops ? op->type->flops(op) : 0;
}
