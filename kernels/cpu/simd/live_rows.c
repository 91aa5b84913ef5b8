#include "kernels/cpu/simd/live_rows.h"

#include <string.h>

typedef struct {
    const LiveRows *live;
    int64_t width;
    const float *from, *bias;
    Epilogue to;
    Chunks chunks;
} Move;

static void run(Task *task, Move move) {
    move.chunks = chunks_of(move.live->rows, move.width);
    parallel_for(threads_for_values(move.live->threads, move.live->rows * move.width), move.chunks.tasks,
                 task, &move);
}

// A live row nearly always shows itself in its first values, and any other is read at the speed of a vector.
static bool is_live(const float *row, int64_t width) {
    int found = row[0] != 0;
    if (!found)
        for (int64_t i = 0; i < width; i++)
            found |= row[i] != 0;
    return found;
}

static void mark(const void *context, int64_t index, int thread) {
    (void)thread;
    const Move *move = context;
    const Range rows = chunk_range(move->chunks, index);
    for (int64_t row = rows.begin; row < rows.end; row++)
        move->live->places[row] = row == 0 || is_live(move->from + row * move->width, move->width);
}

// From whether each row is live to where it lies.
static bool number_rows(LiveRows *live) {
    live->count = 0;
    for (int64_t row = 0; row < live->rows; row++)
        live->places[row] = live->places[row] ? (int32_t)live->count++ : -1;
    return 5 * live->count < 4 * live->rows;
}

bool live_rows_find(LiveRows *live, const float *values, int64_t width) {
    run(mark, (Move){live, width, values});
    return number_rows(live);
}

bool live_rows_within(LiveRows *live, const int32_t *lengths, int64_t time) {
    for (int64_t row = 0; row < live->rows; row++)
        live->places[row] = row == 0 || row % time < lengths[row / time];
    return number_rows(live);
}

static void gather(const void *context, int64_t index, int thread) {
    (void)thread;
    const Move *move = context;
    const Range rows = chunk_range(move->chunks, index);
    for (int64_t row = rows.begin; row < rows.end; row++)
        if (move->live->places[row] >= 0)
            memcpy(move->to.out + move->live->places[row] * move->width, move->from + row * move->width,
                   (size_t)move->width * sizeof(float));
}

void live_rows_gather(const LiveRows *live, const float *values, int64_t width, float *compact) {
    run(gather, (Move){live, width, values, .to.out = compact});
}

static void scatter(const void *context, int64_t index, int thread) {
    (void)thread;
    const Move *move = context;
    const Range rows = chunk_range(move->chunks, index);
    const size_t bytes = (size_t)move->width * sizeof(float);
    for (int64_t row = rows.begin; row < rows.end; row++)
        if (move->live->places[row] >= 0)
            memcpy(move->to.out + row * move->width, move->from + move->live->places[row] * move->width,
                   bytes);
        else
            memset(move->to.out + row * move->width, 0, bytes);
    epilogue_finish(move->to, move->bias, move->width, rows, (Range){0, move->width});
}

void live_rows_scatter(const LiveRows *live, const float *compact, int64_t width, const float *bias,
                       Epilogue epilogue) {
    run(scatter, (Move){live, width, compact, bias, epilogue});
}
