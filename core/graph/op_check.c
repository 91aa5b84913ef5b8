#include "core/graph/op_check.h"

#include <math.h>
#include <string.h>

#include "core/graph/op_case.h"
#include "core/graph/program.h"

enum { OPERANDS = OP_INPUTS + OP_OUTPUTS, POISON = 0xff }; // poison is a NaN in every float type

// Of a tensor's largest value. In fp32, long sums and Winograd transforms stay under half of this. The other
// precisions get four roundings: of the weights, the product, the result and its gate.
// A misplaced or missing term is far larger than any of them.
static double tolerance(Precision precision, const OpType *type) {
    if (precision == PRECISION_FP32 || type->only_f32 || (precision == PRECISION_TF32 && !type->flops))
        return 3e-5;
    return 4 * (precision == PRECISION_BF16 ? 0x1p-8 : 0x1p-11);
}

// A case's tensors in the backend's types, in one block with poison around each. StepValues come first.
typedef struct {
    Tensor *tensors[OPERANDS];
    const void *values[OPERANDS]; // in the reference layout
    unsigned char *bytes;
    int64_t size;
} Image;

static int64_t guarded(int64_t bytes) {
    return round_up(bytes, TENSOR_ALIGNMENT) + TENSOR_ALIGNMENT;
}

static void image_store(Image *image, int operand) {
    const Tensor *tensor = image->tensors[operand];
    NumberType type = float_type_of(tensor);
    if (!type.bytes)
        memcpy(image->bytes + tensor->offset, image->values[operand], (size_t)tensor_bytes(tensor));
    for (int64_t i = 0; type.bytes && i < tensor_count(tensor); i++)
        number_store(type, image->bytes + tensor->offset, i,
                     (float)reference_get(tensor, image->values[operand], i));
}

// `awkward` lays tensors out as a model may: parameters at any float, and an output over its input.
static bool image_build(Pool *pool, const OpCase *test, bool awkward, Image *image) {
    const Op *op = &test->op;
    image->size = guarded(sizeof(StepValues));
    for (int i = 0; i < OPERANDS; i++) {
        Tensor *tensor = image->tensors[i] = i < OP_INPUTS ? op->in[i] : op->out[i - OP_INPUTS];
        image->values[i] = i < OP_INPUTS ? test->data.in[i] : test->data.out[i - OP_INPUTS];
        if (tensor) {
            tensor->offset =
                image->size + (awkward && tensor->storage == STORAGE_PARAMETERS ? (int64_t)sizeof(float) : 0);
            image->size += guarded(tensor_bytes(tensor)) + TENSOR_ALIGNMENT;
        }
    }
    image->bytes = POOL_NEW(pool, unsigned char, image->size);
    if (!image->bytes)
        return false;
    memset(image->bytes, POISON, (size_t)image->size);
    memcpy(image->bytes, test->data.step, sizeof(StepValues));
    for (int i = 0; i < OPERANDS; i++)
        if (image->tensors[i] &&
            (i < OP_INPUTS || (i > OP_INPUTS && op->accumulate))) // outputs start as poison
            image_store(image, i);
    if (awkward && op->type->in_place && op->out[0]) {
        op->out[0]->offset = op->in[0]->offset;
        image->tensors[0] = NULL;
    }
    return true;
}

// Returns the image after the run, followed by the workspace and its guard.
static unsigned char *run_on(Backend *backend, Pool *pool, const Image *image, Call *call) {
    int64_t size = image->size + guarded(call->workspace_bytes);
    unsigned char *host = POOL_NEW(pool, unsigned char, size);
    void *device = host ? backend->allocate(backend, size) : NULL;
    if (!device)
        return NULL;
    memset(host, POISON, (size_t)size);
    memcpy(host, image->bytes, (size_t)image->size);
    Memory memory = {{[STORAGE_ARENA] = device, [STORAGE_BATCH] = device, [STORAGE_PARAMETERS] = device}};
    CallList list = {call, 1};
    bool ok = backend->write(backend, device, host, size) && backend->run(backend, &list, &memory) &&
              backend->read(backend, host, device, size);
    if (list.recording)
        backend->forget(backend, &list);
    backend->release(backend, device, size);
    return ok ? host : NULL;
}

static bool guard_is_whole(const unsigned char *start, int64_t bytes) {
    for (int64_t i = bytes; i < guarded(bytes); i++)
        if (start[i] != POISON)
            return false;
    return true;
}

static double relative_error(const Tensor *tensor, const void *found, const void *expected) {
    NumberType type = float_type_of(tensor);
    double largest = 1e-30, worst = 0;
    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        double value = type.bytes ? number_at(type, found, i) : reference_get(tensor, found, i);
        double wanted = reference_get(tensor, expected, i);
        if (!isfinite(value))
            return INFINITY;
        largest = fmax(largest, fabs(wanted));
        worst = fmax(worst, fabs(value - wanted));
    }
    return worst / largest;
}

static bool compare(const Image *image, const Call *call, const unsigned char *after, double allowed,
                    OpCheck *result) {
    if (!guard_is_whole(after + image->size, call->workspace_bytes))
        return fail("it wrote past its workspace");
    for (int i = 0; i < OPERANDS; i++) {
        const Tensor *tensor = image->tensors[i];
        if (!tensor)
            continue;
        const char *side = i < OP_INPUTS ? "in" : "out";
        double error = relative_error(tensor, after + tensor->offset, image->values[i]);
        if (!guard_is_whole(after + tensor->offset, tensor_bytes(tensor)))
            return fail("it wrote past %s[%d]", side, i % OP_INPUTS);
        if (error > (float_type_of(tensor).bytes || tensor->dtype == DTYPE_F64 ? allowed : 0))
            return fail("%s[%d] is off by %.3g of its largest value", side, i % OP_INPUTS, error);
        result->worst_error = fmax(result->worst_error, error);
    }
    result->cases++;
    return true;
}

static bool check_backend(Backend *backend, const Op *op, const Image *image, OpCheck *result) {
    Pool pool = {0};
    Call call = {.op = op, .algorithm = "unprepared", .workspace_offset = image->size};
    const unsigned char *after =
        backend->prepare(backend, &call) ? run_on(backend, &pool, image, &call) : NULL;
    bool ok = after && compare(image, &call, after, tolerance(backend->precision, op->type), result);
    if (!ok)
        error_prepend("on %s (%s), %s: ", backend->name, backend->description, call.algorithm);
    backend->discard(backend, &call);
    pool_free(&pool);
    return ok;
}

static bool check_case(const OpType *type, int sample, CaseVariant variant, Backend *const *backends,
                       int count, OpCheck *results) {
    Pool pool = {0};
    OpCase test;
    Image image;
    bool ok = op_case_build(&(Graph){.pool = &pool}, type, sample, variant,
                            activation_dtype(backends[0]->precision), &test);
    if (ok && test.op.type)
        ok = image_build(&pool, &test, (sample + variant) % 2, &image) && op_case_run_reference(&pool, &test);
    for (int i = 0; ok && test.op.type && i < count; i++)
        ok = check_backend(backends[i], &test.op, &image, &results[i]);
    pool_free(&pool);
    return ok;
}

bool op_check(const OpType *type, Backend *const *backends, int backend_count, OpCheck *results) {
    static const char *const variant_names[CASE_VARIANTS] = {
        "forward", "fused forward", "backward", "fused backward", "parameter gradients", "input gradient"};
    memset(results, 0, (size_t)backend_count * sizeof *results);
    for (int sample = 0; sample < type->sample_count; sample++)
        for (CaseVariant variant = 0; variant < CASE_VARIANTS; variant++)
            if (!check_case(type, sample, variant, backends, backend_count, results)) {
                error_prepend("%s, sample %d, %s, ", type->name, sample, variant_names[variant]);
                return false;
            }
    return true;
}
