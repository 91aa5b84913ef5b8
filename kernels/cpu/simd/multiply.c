// Both directions multiply in[0] by `b`; going backward, the same pass sums in[0] * a for the gradient of
// `b`.
#include "core/ops/multiply.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/epilogue.h"

enum { SHARED_COLUMNS = 1024 };

// A task takes some columns of one sample, at every place. Equal shapes are one sample with one place.
typedef struct {
    const float *values, *a, *b;
    Epilogue epilogue;
    float *db;
    int64_t places;
    Chunks columns;
} Product;

static void multiply_columns(const void *context, int64_t index, int thread) {
    (void)thread;
    const Product job = *(const Product *)context;
    const int64_t sample = index / job.columns.tasks, width = job.columns.count;
    Range columns = chunk_range(job.columns, index % job.columns.tasks);
    for (int64_t place = 0; place < job.places; place++)
        for (int64_t c = columns.begin; c < columns.end; c += LANES) {
            int64_t at = (sample * job.places + place) * width + c, shared = sample * width + c;
            Lanes lanes = first_lanes(columns.end - c);
            Vec value = load_some(job.values + at, lanes);
            prefetch_stream(job.values + at);
            if (job.db) {
                Vec sum = place ? load_some(job.db + shared, lanes) : splat(0);
                prefetch_stream(job.a + at);
                store_some(job.db + shared, sum + value * load_some(job.a + at, lanes), lanes);
            }
            if (job.epilogue.out)
                epilogue_store(job.epilogue, at, value * load_some(job.b + shared, lanes), lanes);
        }
}

static bool run(const CpuCall *call, const Operands *data) {
    const Op *op = call->op;
    int b_slot = op->type == &multiply_op ? 1 : MULTIPLY_BACKWARD_B;
    const Tensor *b = op->in[b_slot];
    int64_t places = multiply_places(op->in[0], b), samples = places > 1 ? tensor_rows(b) : 1;
    Product job = {data->in[0],
                   data->in[MULTIPLY_BACKWARD_A],
                   data->in[b_slot],
                   epilogue_of(op, data),
                   data->out[1],
                   places,
                   chunks_of(tensor_count(b) / samples, places > 1 ? TASK_VALUES / SHARED_COLUMNS : 1)};
    parallel_for(threads_for_values(call->threads, tensor_count(op->in[0])), samples * job.columns.tasks,
                 multiply_columns, &job);
    return true;
}

const CpuKernel multiply_kernel = {&multiply_op, run};
const CpuKernel multiply_backward_kernel = {&multiply_backward_op, run};
