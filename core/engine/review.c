#include "core/engine/review.h"

#include <stdlib.h>
#include <string.h>

#include "core/engine/readback.h"

static int worst_first(const void *a, const void *b) {
    const Mistake *first = a, *second = b;
    if (first->loss != second->loss)
        return first->loss > second->loss ? -1 : 1;
    return (first->record > second->record) - (first->record < second->record);
}

// Puts a mistake into the heap, from a free place at its top or at its end.
static void settle(Review *review, int place, Mistake mistake) {
    Mistake *heap = review->worst;
    for (; place > 0 && worst_first(&mistake, &heap[(place - 1) / 2]) > 0; place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    for (int child = 2 * place + 1; child < review->count; child = 2 * place + 1) {
        child += child + 1 < review->count && worst_first(&heap[child + 1], &heap[child]) > 0;
        if (worst_first(&heap[child], &mistake) < 0)
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = mistake;
}

typedef struct {
    const Heads *heads;
    Backend *backend;
    const Pass *pass;
    const Memory *memory;
} Finished;

static bool read_answers(const Review *review, Finished from, int64_t sample, Mistake *mistake) {
    for (int i = 0; i < from.heads->count; i++) {
        const Head *head = &from.heads->items[i];
        const Tensor *output = from.pass->detections ? from.pass->detections : from.pass->outputs[i];
        if (field_has_places(head->field) && !review->keeps_masks)
            continue;
        float *values =
            read_samples(&mistake->pool, from.backend, from.memory, output, (Range){sample, sample + 1});
        if (!values)
            return false;
        const int64_t rows = tensor_rows(output) / from.pass->kind.samples;
        for (int64_t row = 0; head_type(head)->decode && row < rows; row++)
            head_type(head)->decode(head, values + row * tensor_width(output));
        mistake->answers[i] = values;
        mistake->box_rows = (int)rows;
    }
    return true;
}

// A sample whose targets are all missing has no loss.
static bool consider(Review *review, Finished from, int64_t sample, const double *own_sums) {
    Sums sums;
    memcpy(&sums, own_sums, (size_t)from.heads->count * sizeof *sums.of);
    do
        review->record++;
    while (!split_has(review->split, review->record));
    Mistake mistake = {.loss = sums_loss(&sums, from.heads), .record = review->record};
    const bool is_full = review->count == review->wanted;
    if (isnan(mistake.loss) || (is_full && worst_first(&mistake, review->worst) > 0))
        return true;
    if (!read_answers(review, from, sample, &mistake) ||
        (!is_full && !POOL_APPEND(&review->pool, review->worst, review->count, mistake))) {
        pool_free(&mistake.pool);
        return false;
    }
    if (is_full)
        pool_free(&review->worst->pool);
    settle(review, is_full ? 0 : review->count - 1, mistake);
    return true;
}

bool review_add(Review *review, const Heads *heads, Backend *backend, const Pass *pass,
                const Memory *memory) {
    static double zeros[MOST_REVIEWED * MOST_OUTPUTS * SUM_COUNT];
    const int64_t first = sample_sums_offset(heads, 0),
                  bytes = sample_sums_offset(heads, pass->kind.samples) - first;
    char *device = (char *)memory->base[STORAGE_METRICS] + first;
    Pool pool = {0};
    double *sums = pool_alloc(&pool, (size_t)bytes, 1);
    bool ok =
        sums && backend->read(backend, sums, device, bytes) && backend->write(backend, device, zeros, bytes);
    for (int64_t sample = 0; ok && sample < pass->kind.samples; sample++)
        ok = consider(review, (Finished){heads, backend, pass, memory}, sample,
                      sums + sample * heads->count * SUM_COUNT);
    pool_free(&pool);
    return ok;
}

void review_sort(Review *review) {
    if (review->count)
        qsort(review->worst, (size_t)review->count, sizeof *review->worst, worst_first);
}

void review_free(Review *review) {
    for (int i = 0; i < review->count; i++)
        pool_free(&review->worst[i].pool);
    pool_free(&review->pool);
}
