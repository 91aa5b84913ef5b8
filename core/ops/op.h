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
enum { OP_OWN_INPUTS = 7, OP_ADDEND = OP_OWN_INPUTS, OP_GATE, OP_INPUTS };

// The last output belongs to fusion too: the totals of out[0], for a batch norm (see batch_norm.h).
enum { OP_OWN_OUTPUTS = 3, OP_TOTALS = OP_OWN_OUTPUTS, OP_OUTPUTS };

typedef struct OpType OpType;

typedef struct {
    const OpType *type;
    const void *attributes;                  // the struct that the type's header declares
    Tensor *in[OP_INPUTS], *out[OP_OUTPUTS]; // NULL where optional and absent
    Activation activation;
    DType output_dtype; // for an op without an activation among its inputs; the others follow theirs
    bool training;
    bool evaluation_only; // in a model: the identity when training
    bool accumulate;      // a backward op adds to the parameter gradients, out[1] onwards
    const char *layer;    // for messages
} Op;

// Ops that follow one another in a graph.
typedef struct {
    const Op *ops;
    int count;
} OpSpan;

enum { MOST_OUTPUTS = 16 }; // of a model

// What changes from one pass to the next. It travels to the device at the head of each batch.
typedef struct {
    uint64_t random_key;
    int32_t first_sample; // this pass's place in the whole batch
    int32_t time;         // the steps of this pass's sequences, where that varies
    int32_t continues;    // its samples go on from the carried state, rather than from zeros
    int32_t position;     // of its first step, where a generated text goes on from a cache; otherwise 0
    float learning_rate, momentum;
    float first_correction[2], second_correction[2]; // Adam's 1 - beta^updates; [1] for what thawed late
    float average_rate;                              // how far the averaged weights move
    // For each output: its weight, over its loss's divisor in the whole batch.
    float loss_weights[MOST_OUTPUTS];
} StepValues;

// The addresses of an op's tensors, for one call.
typedef struct {
    void *in[OP_INPUTS], *out[OP_OUTPUTS];
    void *workspace;
    const StepValues *step;
} Operands;

// From `low` up to, and without, `high`.
typedef struct {
    double low, high;
} Interval;

// A test case: inputs are filled at random from [low, high), or [-1, 1) where both are zero. A 16-bit type
// stands for that of the activations.
typedef struct {
    const void *attributes;
    struct {
        Shape shape;
        DType dtype;
        double low, high;
        const void *records; // the bytes of an input that holds structs, or floats that must be just so
    } in[OP_INPUTS];
    Activation activation;
    bool evaluating;
    bool has_holes;     // a third of the second input is NaN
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

    // These two serve tuning, and may be NULL. `domain` bounds the random values that an input can be given,
    // or returns zeros where any will do. `describe` spells out the attributes that bear on speed.
    Interval (*domain)(const Op *op, int slot);
    ShortText (*describe)(const Op *op);

    // Writes the op as ONNX nodes for evaluation, and returns out[0]. Only ops that layers make need it.
    OnnxValue (*onnx)(const Op *op, Onnx *onnx);

    const OpSample *samples;
    int sample_count;

    unsigned rewrites; // a SLOT for each input that it may change, such as running statistics
    unsigned records;  // a SLOT for each U8 input that holds structs, of which zeros must be valid ones

    bool has_epilogue;
    bool makes_totals;         // on the CPU
    bool is_linear;            // dense or a convolution, forward or backward, with the slots of dense.h
    bool in_place;             // out[0] may share memory with in[0]
    bool is_loss;              // with the slots of loss.h
    bool is_view;              // out[0] always does, and there is nothing to run
    bool is_stepwise;          // a step of a sequence needs only itself and its position
    bool is_constant;          // only the shapes of its inputs count, so no gradient goes through it
    bool joins;                // in[1] is an activation too, not a parameter
    bool only_f32;             // it works on parameters, and computes in F32 in every precision
    bool takes_raw;            // in[0] is U8 or F32 as it was loaded, in every precision
    bool training_only;        // the identity when evaluating
    bool onnx_covers_previous; // its ONNX form also stands for the op before it, whose only reader it is
};

#define SLOT(index) (1U << (index))
#define RECORDS(array) \
    { DIMS(COUNT_OF(array), sizeof *(array)), DTYPE_U8, .records = (array) }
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

// The domain of the lengths that go with a sequence[N, time, width].
static inline Interval lengths_domain(const Tensor *sequence) {
    Interval lengths = {1, sequence->shape.dims[1] + 1.0};
    return lengths;
}

// An op's operands are its inputs and then its outputs.
enum { OP_OPERANDS = OP_INPUTS + OP_OUTPUTS };

static inline Tensor *op_operand(const Op *op, int index) {
    return index < OP_INPUTS ? op->in[index] : op->out[index - OP_INPUTS];
}

// The arena tensor whose memory an operand uses, or NULL.
static inline Tensor *op_arena_operand(const Op *op, int index) {
    Tensor *tensor = op_operand(op, index);
    return tensor && tensor_owner(tensor)->storage == STORAGE_ARENA ? tensor_owner(tensor) : NULL;
}

static inline bool op_writes(const Op *op, int index) {
    return index >= OP_INPUTS || op->type->rewrites & SLOT(index);
}

static inline int span_readers(OpSpan span, const Tensor *tensor) {
    int readers = 0;
    for (const Op *op = span.ops; op < span.ops + span.count; op++)
        for (int i = 0; i < OP_INPUTS; i++)
            readers += op->in[i] && tensor_owner(op->in[i]) == tensor;
    return readers;
}

// Whether an output is wanted after the span. A kernel that runs the whole span need not store any other.
static inline bool span_exports(OpSpan span, const Tensor *output) {
    int inside = span_readers(span, output);
    return output->storage != STORAGE_ARENA || !inside || output->readers > inside;
}

// As in bias+batch_norm+pooling.
ShortText span_name(OpSpan span);

// The least that a kernel for the whole span must read and write.
int64_t span_bytes(OpSpan span);
