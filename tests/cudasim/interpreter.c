#include "tests/cudasim/interpreter.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// cuDNN's [N, heads, rows, columns], with the second axis moved last as for any tensor.
enum { SAMPLE, ROW, COLUMN, HEAD };

void interpreter_record(Descriptor *self, cudnnBackendAttributeName_t name, int64_t count,
                        const void *values) {
#define NAME(suffix) CUDNN_ATTR_OPERATION_##suffix
    static const cudnnBackendAttributeName_t ports[PORTS][4] = {
        [PORT_A] = {NAME(MATMUL_ADESC), NAME(POINTWISE_XDESC), NAME(REDUCTION_XDESC), NAME(RESHAPE_XDESC)},
        [PORT_B] = {NAME(MATMUL_BDESC), NAME(POINTWISE_BDESC)},
        [PORT_CHOICE] = {NAME(POINTWISE_TDESC)},
        [PORT_ROWS] = {NAME(MATMUL_GEMM_M_OVERRIDE_DESC)},
        [PORT_DEPTH] = {NAME(MATMUL_GEMM_K_OVERRIDE_DESC)},
        [PORT_OUT] = {NAME(MATMUL_CDESC), NAME(POINTWISE_YDESC), NAME(REDUCTION_YDESC), NAME(RESHAPE_YDESC)}};
    const Descriptor *const *parts = values;
    for (int i = 0; i < 4 * PORTS; i++)
        if (name && name == ports[i / 4][i % 4])
            self->node.ports[i / 4] = &parts[0]->operand;
    if (name == CUDNN_ATTR_POINTWISE_MODE || name == CUDNN_ATTR_REDUCTION_OPERATOR)
        self->node.mode = *(const int *)values;
    if (name == CUDNN_ATTR_POINTWISE_AXIS)
        self->node.axis = (int[]){SAMPLE, HEAD, ROW, COLUMN}[*(const int64_t *)values & 3];
    if (name == NAME(POINTWISE_PW_DESCRIPTOR) || name == NAME(REDUCTION_DESC)) {
        self->node.mode = parts[0]->node.mode;
        self->node.axis = parts[0]->node.axis;
    }
    if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS) // ends in NULL, and like a descriptor is never freed
        self->plan.operations = memcpy(allocate((count + 1) * sizeof *parts), parts, count * sizeof *parts);
}

enum { MAX_IDS = 256 };

typedef struct {
    const Descriptor *const *operations;
    Span workspace;
    void *addresses[MAX_IDS]; // by id
    float by_value[MAX_IDS];
} Run;

// The place in an operand's dense values, along whose axes of size 1 they repeat.
static int64_t place(const Operand *operand, const int64_t at[RANK]) {
    int64_t index = 0;
    for (int axis = 0; axis < RANK; axis++)
        index = index * operand->tensor.sizes[axis] + (operand->tensor.sizes[axis] > 1 ? at[axis] : 0);
    return index;
}

static float pointwise(int mode, float a, float b, float choice, int64_t index) {
    // clang-format off
    switch (mode) {
    case CUDNN_POINTWISE_ADD: return a + b;
    case CUDNN_POINTWISE_SUB: return a - b;
    case CUDNN_POINTWISE_MUL: return a * b;
    case CUDNN_POINTWISE_DIV: return a / b;
    case CUDNN_POINTWISE_EXP: return expf(a);
    case CUDNN_POINTWISE_LOG: return logf(a);
    case CUDNN_POINTWISE_CMP_LT: return a < b;
    case CUDNN_POINTWISE_CMP_GE: return a >= b;
    case CUDNN_POINTWISE_LOGICAL_AND: return a != 0 && b != 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return choice != 0 ? a : b;
    case CUDNN_POINTWISE_GEN_INDEX: return (float)index;
    default: violation("cuDNN pointwise mode %d is not simulated", mode);
    }
    // clang-format on
}

// Rows past a product's limit come out as NaNs, since cuDNN promises nothing about them.
static float element(const Descriptor *operation, float *const in[PORTS], const int64_t at[RANK]) {
    const Node *node = &operation->node;
#define READ(port, ...) \
    (in[port] ? in[port][place(node->ports[port], (int64_t[]){at[SAMPLE], __VA_ARGS__, at[HEAD]})] : NAN)
#define HERE(port) READ(port, at[ROW], at[COLUMN])
    const int64_t columns = node->ports[PORT_A]->tensor.sizes[COLUMN];
    const bool largest = node->mode == CUDNN_REDUCE_TENSOR_MAX;
    float sum = 0;
    switch (operation->type) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        return pointwise(node->mode, HERE(PORT_A), HERE(PORT_B), HERE(PORT_CHOICE), at[node->axis]);
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: // attention only ever transposes
        return READ(PORT_A, at[COLUMN], at[ROW]);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: // and sums a row, or takes its largest
        for (int64_t k = 0; k < columns; k++)
            sum = largest && k ? fmaxf(sum, READ(PORT_A, at[ROW], k)) : sum + READ(PORT_A, at[ROW], k);
        return sum;
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        for (int64_t k = 0, depth = (int64_t)fminf((float)columns, HERE(PORT_DEPTH)); k < depth; k++)
            sum += READ(PORT_A, at[ROW], k) * READ(PORT_B, k, at[COLUMN]);
        return (float)at[ROW] >= HERE(PORT_ROWS) ? NAN : sum;
    default:
        violation("cuDNN operation %d is not simulated", (int)operation->type);
    }
}

static Tensor bound(const Run *run, const Operand *operand) {
    Tensor tensor = operand->tensor;
    tensor.data =
        operand->by_value ? (void *)&run->by_value[operand->binding.id] : run->addresses[operand->binding.id];
    return tensor;
}

static float *load(const Run *run, const Operand *operand) {
    if (operand->is_virtual)
        violation("a cuDNN graph whose operations are out of order is not simulated");
    const Tensor tensor = bound(run, operand);
    float *values = tensor_load(&tensor, ROUND_NONE);
    for (int64_t i = 0; operand->is_integer && i < tensor_count(&tensor); i++)
        values[i] = (float)((const int32_t *)tensor.data)[i];
    return values;
}

static void interpret(const void *arguments) {
    const Run *run = arguments;
    float *values[MAX_IDS] = {0};
    if (run->workspace.bytes)
        memset(run->workspace.start, POISON, run->workspace.bytes);
    for (const Descriptor *const *operation = run->operations; *operation; operation++) {
        const Operand *const *ports = (*operation)->node.ports;
        float *in[PORTS] = {0};
        for (int port = 0; port < PORT_OUT; port++) {
            float **known = ports[port] ? &values[ports[port]->binding.id] : NULL;
            in[port] = !known ? NULL : *known ? *known : (*known = load(run, ports[port]));
        }
        const Tensor out = bound(run, ports[PORT_OUT]);
        const int64_t *n = out.sizes, count = tensor_count(&out);
        float *result = values[ports[PORT_OUT]->binding.id] = allocate((size_t)count * sizeof *result);
        for (int64_t i = 0; i < count; i++)
            result[i] = element(
                *operation, in,
                (int64_t[]){i / n[3] / n[2] / n[1], i / n[3] / n[2] % n[1], i / n[3] % n[2], i % n[3]});
        if (!ports[PORT_OUT]->is_virtual)
            tensor_store(&out, result, 1, 0);
    }
    for (int id = 0; id < MAX_IDS; id++)
        free(values[id]);
}

Work *interpreter_work(const Plan *plan, const Pack *pack) {
    const Run start = {plan->operations, span_at(pack->workspace, (size_t)plan->workspace_bytes)};
    Work *work = work_create(WORK_LIBRARY, "cudnnBackendExecute", interpret, &start, sizeof start);
    Run *run = work->arguments;
    require_device_span(run->workspace, WORKSPACE_ALIGNMENT, "the workspace");
    work_declare(work, run->workspace, true);
    for (const Descriptor *const *operation = plan->operations; *operation; operation++)
        for (int port = 0; port < PORTS; port++) {
            const Operand *operand = (*operation)->node.ports[port];
            const int64_t id = operand ? operand->binding.id : 0;
            if (id < 0 || id >= MAX_IDS)
                violation("cuDNN tensor ids from %d on are not simulated", MAX_IDS);
            if (!operand || operand->is_virtual || run->addresses[id])
                continue;
            if (!(run->addresses[id] = pack_pointer(pack, id)))
                violation("cudnnBackendExecute: the variant pack has no pointer for tensor %jd",
                          (intmax_t)id);
            const Tensor tensor = bound(run, operand);
            if (operand->by_value) {
                memcpy(tensor.data, run->addresses[id], sizeof(float));
                continue;
            }
            require_device_span(tensor_span(&tensor), (size_t)operand->binding.alignment, "a graph's tensor");
            work_declare(work, tensor_solid_span(&tensor), port == PORT_OUT);
        }
    return work;
}
