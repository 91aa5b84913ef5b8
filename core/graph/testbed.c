#include "core/graph/testbed.h"

#include <math.h>

#include "core/base/random.h"
#include "core/graph/op_case.h"

// Weights are as small as in a model. Large ones would blow up each rounding in a recurrence.
static Interval domain_of(const Op *op, int slot) {
    const Tensor *tensor = op->in[slot];
    const Interval declared =
        op->type->domain && slot < OP_OWN_INPUTS ? op->type->domain(op, slot) : (Interval){0};
    const bool is_weight = tensor->shape.rank > 1 && (tensor->storage == STORAGE_PARAMETERS ||
                                                      tensor->storage == STORAGE_HALF_PARAMETERS);
    const double reach = is_weight ? sqrt(tensor->shape.dims[0] / (double)tensor_count(tensor)) : 1;
    if (declared.low < declared.high)
        return declared;
    if (op->type->records & SLOT(slot))
        return (Interval){0, 1};
    return tensor->dtype == DTYPE_U8         ? (Interval){0, UINT8_MAX + 1}
           : dtype_is_integer(tensor->dtype) ? (Interval){0, 1}
                                             : (Interval){-reach, reach};
}

static bool add_input(Testbed *bed, const Tensor *tensor, Interval domain) {
    return POOL_APPEND(&bed->pool, bed->inputs, bed->input_count, ((TestTensor){tensor, domain}));
}

static bool add_result(Testbed *bed, const Tensor *tensor) {
    const TestTensor result = {tensor, .expected_offset = bed->expected_bytes};
    bed->expected_bytes += round_up(tensor_bytes(tensor), TENSOR_ALIGNMENT);
    return POOL_APPEND(&bed->pool, bed->results, bed->result_count, result);
}

// A tensor that the ops use, at its first sight.
static bool admit(Testbed *bed, const Op *op, int index, bool planned) {
    Tensor *tensor = tensor_owner(op_operand(op, index));
    Range *used = &bed->used[tensor->storage];
    const bool in_arena = tensor->storage == STORAGE_ARENA;
    if (in_arena && !planned)
        tensor->offset = round_up(used->end, TENSOR_ALIGNMENT);
    const int64_t begin = tensor->offset - tensor->offset % TENSOR_ALIGNMENT;
    *used = (Range){used->end ? min64(used->begin, begin) : begin,
                    max64(used->end, tensor->offset + tensor_bytes(tensor))};
    if (index < OP_INPUTS)
        return add_input(bed, tensor, domain_of(op, index));
    if (op->accumulate && index > OP_INPUTS && !add_input(bed, tensor, (Interval){-1, 1}))
        return false;
    return (in_arena && (planned || !span_exports(bed->span, tensor))) || add_result(bed, tensor);
}

static bool survey(Testbed *bed, const Graph *graph, bool planned) {
    bool *seen = POOL_NEW(&bed->pool, bool, graph->tensor_count), ok = seen != NULL;
    for (const Op *op = bed->span.ops; ok && op < bed->span.ops + bed->span.count; op++)
        for (int i = 0; ok && i < OP_OPERANDS; i++) {
            const Tensor *tensor = op_operand(op, i) ? tensor_owner(op_operand(op, i)) : NULL;
            if (!tensor)
                continue;
            ok = (seen[tensor->id] || admit(bed, op, i, planned)) &&
                 (i >= OP_INPUTS || !op_writes(op, i) || add_result(bed, tensor));
            seen[tensor->id] = true;
        }
    return ok;
}

static int64_t block_bytes(const Testbed *bed, Storage storage) {
    return bed->used[storage].end - bed->used[storage].begin;
}

static bool allocate(Testbed *bed, Storage storage) {
    bed->blocks[storage] = bed->backend->allocate(bed->backend, block_bytes(bed, storage));
    // A pointer may not be moved outside its block, but a number may.
    uintptr_t base = (uintptr_t)bed->blocks[storage] - (uintptr_t)bed->used[storage].begin;
    bed->memory.base[storage] = (void *)base; // NOLINT(performance-no-int-to-ptr)
    return bed->blocks[storage] != NULL;
}

static bool allocate_all(Testbed *bed) {
    StepValues step = op_case_step;
    step.first_sample = 0; // the carried state has only the batch's own streams
    bed->used[STORAGE_BATCH] = (Range){0, max64(bed->used[STORAGE_BATCH].end, sizeof step)};
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++)
        if ((bed->used[storage].end || storage == STORAGE_ARENA) && !allocate(bed, storage))
            return false;
    return bed->backend->write(bed->backend, bed->blocks[STORAGE_BATCH], &step, sizeof step);
}

bool testbed_open(Testbed *bed, Backend *backend, Graph *graph, OpSpan span) {
    *bed = (Testbed){.backend = backend, .span = span};
    if (!survey(bed, graph, false))
        return false;
    graph_place_views(graph);
    bed->workspace_offset = bed->used[STORAGE_ARENA].end =
        round_up(bed->used[STORAGE_ARENA].end, TENSOR_ALIGNMENT);
    return allocate_all(bed);
}

bool testbed_open_program(Testbed *bed, const Program *program, const Graph *graph) {
    *bed = (Testbed){.backend = program->backend, .span = graph_span(graph)};
    if (!survey(bed, graph, true))
        return false;
    bed->used[STORAGE_ARENA] = (Range){0, program->arena_bytes};
    return allocate_all(bed);
}

void testbed_close(Testbed *bed) {
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++)
        if (bed->blocks[storage])
            bed->backend->release(bed->backend, bed->blocks[storage], block_bytes(bed, storage));
    if (bed->expected)
        bed->backend->release(bed->backend, bed->expected, bed->expected_bytes);
    pool_free(&bed->pool);
}

bool testbed_fit(Testbed *bed, CallList *list) {
    int64_t end = bed->workspace_offset;
    for (Call *call = list->calls; call < list->calls + list->count; call++) {
        call->workspace_offset = bed->workspace_offset;
        end = max64(end, bed->workspace_offset + call->workspace_bytes);
    }
    if (bed->blocks[STORAGE_ARENA] && end <= bed->used[STORAGE_ARENA].end)
        return true;
    if (bed->blocks[STORAGE_ARENA])
        bed->backend->release(bed->backend, bed->blocks[STORAGE_ARENA], block_bytes(bed, STORAGE_ARENA));
    bed->used[STORAGE_ARENA].end = end;
    return allocate(bed, STORAGE_ARENA);
}

// A value follows from its index in its storage, so a weight's 16-bit twin is that weight, rounded. Of inputs
// that overlap, as an update's run does its parameters, the one that is used first is filled last.
static bool reset(Testbed *bed) {
    Backend *backend = bed->backend;
    const Probe *probe = backend->probe;
    bool ok = probe->poison(backend, bed->blocks[STORAGE_ARENA], block_bytes(bed, STORAGE_ARENA));
    for (const TestTensor *result = bed->results; ok && result < bed->results + bed->result_count; result++)
        ok = result->tensor->storage == STORAGE_ARENA ||
             probe->poison(backend, memory_address(&bed->memory, result->tensor),
                           tensor_bytes(result->tensor));
    for (int i = bed->input_count - 1; ok && i >= 0; i--) {
        const Tensor *tensor = bed->inputs[i].tensor;
        const int64_t storage =
            tensor->storage == STORAGE_HALF_PARAMETERS ? STORAGE_PARAMETERS : tensor->storage;
        ok = probe->fill(backend, memory_address(&bed->memory, tensor), tensor, bed->inputs[i].domain,
                         (storage << 48) + tensor->offset / dtype_bytes(tensor->dtype));
    }
    return ok;
}

static bool compare(Testbed *bed, const TestTensor *result, bool with_itself, Comparison *comparison) {
    const void *values = memory_address(&bed->memory, result->tensor);
    return bed->backend->probe->compare(
        bed->backend, values, with_itself ? values : (char *)bed->expected + result->expected_offset,
        result->tensor, comparison);
}

bool testbed_run(Testbed *bed, CallList *list, uint64_t *digest) {
    bool ok = reset(bed) && bed->backend->run(bed->backend, list, &bed->memory);
    if (!digest)
        return ok;
    *digest = 0;
    for (const TestTensor *result = bed->results; ok && result < bed->results + bed->result_count; result++) {
        Comparison comparison = {0};
        ok = compare(bed, result, true, &comparison);
        *digest = random_bits(*digest, comparison.digest);
    }
    return ok;
}

bool testbed_make_room_to_expect(Testbed *bed) {
    bed->expected = bed->backend->allocate(bed->backend, bed->expected_bytes);
    return bed->expected != NULL;
}

bool testbed_expect(Testbed *bed) {
    Backend *backend = bed->backend;
    bool ok = true;
    for (const TestTensor *result = bed->results; ok && result < bed->results + bed->result_count; result++)
        ok = backend->probe->copy(backend, (char *)bed->expected + result->expected_offset,
                                  memory_address(&bed->memory, result->tensor), tensor_bytes(result->tensor));
    return ok;
}

// Integers are winners of pooling and counts of classes. Another rounding can tip a near tie, so a few may
// differ.
static bool check_result(const Testbed *bed, const Tensor *tensor, Comparison found) {
    const double tipped_share = 1e-3;
    double tolerance = 0;
    for (const Op *op = bed->span.ops; op < bed->span.ops + bed->span.count; op++)
        tolerance = fmax(tolerance, op_tolerance(op->type, tensor, bed->backend->precision));
    if (dtype_is_integer(tensor->dtype))
        return (double)found.differences <= tipped_share * (double)tensor_count(tensor) ||
               fail("%s of its %s indices differ from the plain kernels'",
                    format_count((int64_t)found.differences).text, format_count(tensor_count(tensor)).text);
    if (!isfinite(found.largest))
        return fail("the plain kernels give no finite result to compare it with");
    return found.error <= tolerance * found.largest ||
           fail("its %s result differs from the plain kernels' by %.3g of the largest value",
                format_shape(tensor->shape).text, found.error / found.largest);
}

bool testbed_check(Testbed *bed) {
    for (const TestTensor *result = bed->results; result < bed->results + bed->result_count; result++) {
        Comparison found = {0};
        if (!compare(bed, result, false, &found) || !check_result(bed, result->tensor, found))
            return false;
    }
    return true;
}
