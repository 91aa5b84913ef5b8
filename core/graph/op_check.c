#include "core/graph/op_check.h"

#include <math.h>
#include <string.h>

#include "core/graph/op_case.h"
#include "core/graph/program.h"

// Float sums of thousands of terms and Winograd transforms stay under half of this; a misplaced or
// missing term is thousands of times larger.
static const double tolerance = 3e-5;

enum { OPERANDS = OP_INPUTS + OP_OUTPUTS, POISON = 0xff }; // four bytes of poison are a NaN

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

static bool image_build(Pool *pool, const OpCase *test, Image *image) {
    image->size = guarded(sizeof(StepValues));
    for (int i = 0; i < OPERANDS; i++) {
        Tensor *tensor = image->tensors[i] = i < OP_INPUTS ? test->op.in[i] : test->op.out[i - OP_INPUTS];
        image->values[i] = i < OP_INPUTS ? test->data.in[i] : test->data.out[i - OP_INPUTS];
        if (tensor) {
            tensor->offset = image->size;
            image->size += guarded(tensor_bytes(tensor));
        }
    }
    image->bytes = POOL_NEW(pool, unsigned char, image->size);
    if (!image->bytes)
        return false;
    memset(image->bytes, POISON, (size_t)image->size);
    memcpy(image->bytes, test->data.step, sizeof(StepValues));
    for (int i = 0; i < OPERANDS; i++) {
        const Tensor *tensor = image->tensors[i];
        if (!tensor || (i >= OP_INPUTS && (i == OP_INPUTS || !test->op.accumulate)))
            continue; // outputs start as poison
        if (tensor->dtype != DTYPE_F32)
            memcpy(image->bytes + tensor->offset, image->values[i], (size_t)tensor_bytes(tensor));
        for (int64_t j = 0; tensor->dtype == DTYPE_F32 && j < tensor_count(tensor); j++)
            ((float *)(image->bytes + tensor->offset))[j] = (float)reference_get(tensor, image->values[i], j);
    }
    return true;
}

// Returns the image after the run, followed by the workspace and its guard.
static unsigned char *run_on(Backend *backend, Pool *pool, const Image *image, const Call *call) {
    int64_t size = image->size + guarded(call->workspace_bytes);
    unsigned char *host = POOL_NEW(pool, unsigned char, size);
    void *device = host ? backend->allocate(backend, size) : NULL;
    if (!device)
        return NULL;
    memset(host, POISON, (size_t)size);
    memcpy(host, image->bytes, (size_t)image->size);
    Memory memory = {{[STORAGE_ARENA] = device, [STORAGE_BATCH] = device}};
    bool ok = backend->write(backend, device, host, size) && backend->run(backend, call, 1, &memory) &&
              backend->read(backend, host, device, size);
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
    double largest = 1e-30, worst = 0;
    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        double value =
            tensor->dtype == DTYPE_F32 ? ((const float *)found)[i] : reference_get(tensor, found, i);
        double wanted = reference_get(tensor, expected, i);
        if (!isfinite(value))
            return INFINITY;
        largest = fmax(largest, fabs(wanted));
        worst = fmax(worst, fabs(value - wanted));
    }
    return worst / largest;
}

static bool compare(const Image *image, const Call *call, const unsigned char *after, OpCheck *result) {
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
        if (error > tolerance)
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
    bool ok = after && compare(image, &call, after, result);
    if (!ok)
        error_prepend("on %s (%s), %s: ", backend->name, backend->description, call.algorithm);
    backend->discard(backend, &call);
    pool_free(&pool);
    return ok;
}

static bool check_case(Pool *pool, const OpCase *test, Backend *const *backends, int count,
                       OpCheck *results) {
    Image image;
    bool ok = image_build(pool, test, &image) && op_case_run_reference(pool, test);
    for (int i = 0; ok && i < count; i++)
        ok = check_backend(backends[i], &test->op, &image, &results[i]);
    return ok;
}

bool op_check(const OpType *type, Backend *const *backends, int backend_count, OpCheck *results) {
    static const char *const variant_names[CASE_VARIANTS] = {
        "forward", "fused forward", "backward", "fused backward", "parameter gradients", "input gradient"};
    memset(results, 0, (size_t)backend_count * sizeof *results);
    for (int sample = 0; sample < type->sample_count; sample++)
        for (CaseVariant variant = 0; variant < CASE_VARIANTS; variant++) {
            Pool pool = {0};
            OpCase test;
            bool ok = op_case_build(&(Graph){.pool = &pool}, type, sample, variant, &test) &&
                      (!test.op.type || check_case(&pool, &test, backends, backend_count, results));
            pool_free(&pool);
            if (!ok) {
                error_prepend("%s, sample %d, %s, ", type->name, sample, variant_names[variant]);
                return false;
            }
        }
    return true;
}
