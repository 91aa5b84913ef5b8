#include "core/graph/op_check.h"

#include <math.h>
#include <string.h>

#include "core/graph/op_case.h"
#include "core/graph/program.h"

enum { POISON = 0xff }; // a NaN in every float type

// A case's tensors in the backend's types, in one block with poison around each. StepValues come first, and
// the parameters' 16-bit twins last.
typedef struct {
    Tensor *tensors[OP_OPERANDS];
    const void *values[OP_OPERANDS]; // in the reference layout
    unsigned char *bytes;
    int64_t twins, size;
} Image;

static int64_t guarded(int64_t bytes) {
    return round_up(bytes, TENSOR_ALIGNMENT) + TENSOR_ALIGNMENT;
}

static void store_values(const Tensor *tensor, const void *values, unsigned char *base) {
    NumberType type = float_type_of(tensor);
    if (!type.bytes)
        memcpy(base + tensor->offset, values, (size_t)tensor_bytes(tensor));
    for (int64_t i = 0; type.bytes && i < tensor_count(tensor); i++)
        number_store(type, base + tensor->offset, i, (float)reference_get(tensor, values, i));
}

// `awkward` lays tensors out as a model may: parameters at their least alignment, and an output over its
// input. All lie outside the arena, which is left to the program.
static bool image_build(Pool *pool, const OpCase *test, bool awkward, Image *image) {
    const Op *op = &test->op;
    const bool has_twins = op->type->is_linear && dtype_is_half(op->in[0]->dtype);
    image->twins = guarded(sizeof(StepValues));
    for (int i = 0; i < OP_OPERANDS; i++) {
        Tensor *tensor = image->tensors[i] = op_operand(op, i);
        image->values[i] = i < OP_INPUTS ? test->data.in[i] : test->data.out[i - OP_INPUTS];
        if (!tensor)
            continue;
        const bool is_parameter = tensor->storage == STORAGE_PARAMETERS;
        tensor->storage = is_parameter ? STORAGE_PARAMETERS : STORAGE_BATCH;
        tensor->offset = image->twins + (awkward && is_parameter ? 8 * (int64_t)sizeof(float) : 0);
        image->twins += guarded(tensor_bytes(tensor)) + TENSOR_ALIGNMENT;
    }
    image->size = image->twins + (has_twins ? guarded(image->twins / 2) : 0);
    image->bytes = POOL_NEW(pool, unsigned char, image->size);
    if (!image->bytes)
        return false;
    memset(image->bytes, POISON, (size_t)image->size);
    memcpy(image->bytes, test->data.step, sizeof(StepValues));
    for (int i = 0; i < OP_OPERANDS; i++) {
        const Tensor *tensor = image->tensors[i];
        if (tensor && (i < OP_INPUTS || (i > OP_INPUTS && op->accumulate))) // outputs start as poison
            store_values(tensor, image->values[i], image->bytes);
        if (tensor && has_twins && tensor->storage == STORAGE_PARAMETERS) {
            const Tensor twin = tensor_in_half(tensor, op->in[0]->dtype);
            store_values(&twin, image->values[i], image->bytes + image->twins);
        }
    }
    if (awkward && op->type->in_place && op->out[0]) {
        op->out[0]->offset = op->in[0]->offset;
        image->tensors[0] = NULL;
    }
    return true;
}

// Returns the image after the run, followed by the arena and its guard.
static unsigned char *run_on(Program *program, Pool *pool, const Image *image) {
    Backend *backend = program->backend;
    int64_t size = image->size + guarded(program->arena_bytes);
    unsigned char *host = POOL_NEW(pool, unsigned char, size);
    char *device = host ? backend->allocate(backend, size) : NULL;
    if (!device)
        return NULL;
    memset(host, POISON, (size_t)size);
    memcpy(host, image->bytes, (size_t)image->size);
    Memory memory = {{[STORAGE_ARENA] = device + image->size,
                      [STORAGE_BATCH] = device,
                      [STORAGE_PARAMETERS] = device,
                      [STORAGE_HALF_PARAMETERS] = device + image->twins}};
    bool ok = backend->write(backend, device, host, size) && program_run(program, &memory) &&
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
    NumberType type = float_type_of(tensor);
    double largest = 1e-30, worst = 0;
    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        double value = type.bytes ? number_at(type, found, i) : reference_get(tensor, found, i);
        double wanted = reference_get(tensor, expected, i);
        if (isnan(value) && isnan(wanted)) // a missing target
            continue;
        if (!isfinite(value) || !isfinite(wanted))
            return INFINITY;
        largest = fmax(largest, fabs(wanted));
        worst = fmax(worst, fabs(value - wanted));
    }
    return worst / largest;
}

// One case on one backend.
typedef struct {
    const OpType *type;
    const Image *image;
    Backend *backend;
    Graph graph; // the op, lowered
    OpCheck *result;
} Check;

// The plan rounds a workspace up, so its guard begins where the call's own figure ends.
static bool compare(const Check *check, const Program *program, const unsigned char *after) {
    const Image *image = check->image;
    const Call *only =
        program->list.count == 1 && program->list.calls->op_count == 1 ? program->list.calls : NULL;
    if (!guard_is_whole(after + image->size, only ? only->workspace_bytes : program->arena_bytes))
        return fail("it wrote past its workspace");
    for (int i = 0; i < OP_OPERANDS; i++) {
        const Tensor *tensor = image->tensors[i];
        if (!tensor)
            continue;
        const char *side = i < OP_INPUTS ? "in" : "out";
        double error = relative_error(tensor, after + tensor->offset, image->values[i]);
        if (!guard_is_whole(after + tensor->offset, tensor_bytes(tensor)))
            return fail("it wrote past %s[%d]", side, i % OP_INPUTS);
        const double tolerance = dtype_is_integer(tensor->dtype)
                                     ? 0
                                     : op_tolerance(check->type, tensor, check->backend->precision);
        if (error > tolerance)
            return fail("%s[%d] is off by %.3g of its largest value", side, i % OP_INPUTS, error);
        check->result->worst_error = fmax(check->result->worst_error, error);
    }
    return true;
}

// Plain kernels throughout, but for a candidate at op number `first`. One that cannot plan is never used, and
// so is passed over.
static bool check_calls(Check *check, int first, const Candidate *candidate) {
    Pool pool = {0};
    Graph *graph = &check->graph;
    Call calls[MOST_FUSED_OPS];
    Program program = {check->backend, {calls}};
    for (int i = 0; i < graph->op_count; i += calls[program.list.count++].op_count)
        calls[program.list.count] = candidate && i == first
                                        ? (Call){&graph->ops[i], candidate->op_count, candidate->id}
                                        : (Call){&graph->ops[i], 1};
    const bool prepared = program_prepare(&program);
    const unsigned char *after =
        prepared && program_plan(&program, graph) ? run_on(&program, &pool, check->image) : NULL;
    const bool ok = prepared ? after && compare(check, &program, after) : candidate != NULL;
    if (!ok)
        error_prepend("on %s (%s), %s: ", check->backend->name, check->backend->description,
                      candidate  ? candidate->name
                      : prepared ? calls->algorithm
                                 : "unprepared");
    check->result->cases += prepared && !candidate;
    check->result->candidate_cases += prepared && candidate;
    program_free(&program);
    pool_free(&pool);
    return ok;
}

// Of a library's ways to do one thing, the first stands for all: tuning checks whichever it takes.
static bool check_candidates(Check *check, int first) {
    Candidate found[MOST_CANDIDATES];
    Backend *backend = check->backend;
    const int count = backend->probe->candidates(backend, graph_span(&check->graph), first, found);
    for (int i = 0; i < count; i++)
        if (!found[i].is_alternative && !check_calls(check, first, &found[i]))
            return false;
    return true;
}

static bool check_backend(Check *check, const Op *op) {
    Graph *graph = &check->graph;
    graph->ops = NULL;
    graph->op_count = 0;
    bool ok = graph_append(graph, *op) && graph_lower(graph, check->backend) && check_calls(check, 0, NULL);
    for (int first = 0; ok && check->backend->probe && first < graph->op_count; first++)
        ok = check_candidates(check, first);
    return ok;
}

static bool check_case(const OpType *type, int sample, CaseVariant variant, Backend *const *backends,
                       int count, OpCheck *results) {
    Pool pool = {0};
    OpCase test;
    Image image;
    Check check = {.type = type, .image = &image, .graph.pool = &pool};
    bool ok = op_case_build(&check.graph, type, sample, variant, activation_dtype(backends[0]), &test);
    if (ok && test.op.type)
        ok = image_build(&pool, &test, (sample + variant) % 2, &image) && op_case_run_reference(&pool, &test);
    for (int i = 0; ok && test.op.type && i < count; i++) {
        check.backend = backends[i];
        check.result = &results[i];
        ok = check_backend(&check, &test.op);
    }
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
