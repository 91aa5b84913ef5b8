#include "core/ops/embedding.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/vec.h"

static WeightMask mask_of(const Work *work) {
    const Op *op = work->call->op;
    return weight_mask(*(const WeightDropout *)op->attributes, op->training, work->data->step);
}

static Chunks chunks_of_tokens(const Op *op) {
    return chunks_of(tensor_rows(op->out[0]), tensor_width(op->out[0]));
}

static void look_up(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const WeightMask mask = mask_of(work);
    const int32_t *tokens = work->data->in[EMBEDDING_TOKENS];
    const int64_t size = tensor_width(work->call->op->out[0]);
    const Range rows = chunk_range(chunks_of_tokens(work->call->op), index);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const int64_t token = token_at(tokens, row);
        float *y = (float *)work->data->out[0] + row * size;
        if (token < 0) {
            memset(y, 0, (size_t)size * sizeof *y);
            continue;
        }
        const float *word = (const float *)work->data->in[EMBEDDING_WEIGHT] + token * size;
        const float factor = mask_factor(mask, token);
        for (int64_t i = 0; i < size; i += LANES)
            store_some(y + i, load_some(word + i, first_lanes(size - i)) * factor, first_lanes(size - i));
    }
}

static bool forward(const CpuCall *call, const Operands *data) {
    parallel_for(threads_for_values(call->threads, tensor_count(call->op->out[0])),
                 chunks_of_tokens(call->op).tasks, look_up, &(Work){call, data});
    return true;
}

const CpuKernel embedding_kernel = {&embedding_op, forward};

typedef struct {
    Work work;
    int64_t tasks;
} Scatter;

// A task owns a range of words and goes through all the tokens, so each word's sum has one writer and one
// order.
static void sum_words(const void *context, int64_t index, int thread) {
    (void)thread;
    const Scatter *scatter = context;
    const Op *op = scatter->work.call->op;
    const Operands *data = scatter->work.data;
    const WeightMask mask = mask_of(&scatter->work);
    const int32_t *tokens = data->in[EMBEDDING_BACKWARD_TOKENS];
    const int64_t size = tensor_width(op->out[EMBEDDING_WEIGHT]),
                  rows = tensor_rows(op->in[EMBEDDING_BACKWARD_DY]);
    const Range words = even_share(tensor_rows(op->out[EMBEDDING_WEIGHT]), scatter->tasks, index);
    float *gradient = data->out[EMBEDDING_WEIGHT];
    if (!op->accumulate)
        memset(gradient + words.begin * size, 0,
               (size_t)((words.end - words.begin) * size) * sizeof *gradient);
    for (int64_t row = 0; row < rows; row++) {
        const int64_t token = token_at(tokens, row);
        if (token < words.begin || token >= words.end)
            continue;
        const float *dy = (const float *)data->in[EMBEDDING_BACKWARD_DY] + row * size;
        const float factor = mask_factor(mask, token);
        float *sums = gradient + token * size;
        for (int64_t i = 0; i < size; i += LANES) {
            Lanes lanes = first_lanes(size - i);
            store_some(sums + i, load_some(sums + i, lanes) + load_some(dy + i, lanes) * factor, lanes);
        }
    }
}

static bool backward(const CpuCall *call, const Operands *data) {
    enum { TASKS_FOR_A_THREAD = 4 }; // some words are far more common than others
    const Op *op = call->op;
    const int threads =
        threads_for_values(call->threads, tensor_count(op->in[EMBEDDING_BACKWARD_DY]) +
                                              (op->accumulate ? 0 : tensor_count(op->out[EMBEDDING_WEIGHT])));
    Scatter scatter = {{call, data}, threads > 1 ? TASKS_FOR_A_THREAD * threads : 1};
    parallel_for(threads, scatter.tasks, sum_words, &scatter);
    return true;
}

const CpuKernel embedding_backward_kernel = {&embedding_backward_op, backward};
