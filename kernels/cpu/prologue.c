#include "kernels/cpu/prologue.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum { PIECE_UNMADE, PIECE_CLAIMED, PIECE_MADE };

void prologue_offer(CpuCall *call, Piecework work, int64_t piece_values) {
    const Tensor *image = call->op->out[0];
    if (!image || image->shape.rank != 4 || call->op->out[OP_TOTALS])
        return;
    const int64_t line_values = (int64_t)image->shape.dims[2] * image->shape.dims[3];
    work.pieces = chunks_by(tensor_count(image), piece_values == WHOLE_LINE ? line_values : piece_values);
    work.states_at = workspace_reserve(call, divide_up(work.pieces.tasks, sizeof(float)));
    call->piecework = work;
}

static atomic_uchar *piece_states(const Prologue *prologue) {
    return (atomic_uchar *)((float *)prologue->data.workspace + prologue->call->piecework.states_at);
}

void prologue_begin(const Prologue *prologue) {
    const Piecework *work = &prologue->call->piecework;
    memset(piece_states(prologue), PIECE_UNMADE, (size_t)work->pieces.tasks);
    if (work->begin)
        work->begin(prologue->call, &prologue->data);
}

static bool claim(atomic_uchar *state) {
    unsigned char expected = PIECE_UNMADE;
    return *state == expected && atomic_compare_exchange_strong(state, &expected, PIECE_CLAIMED);
}

// Neighbouring tiles share pieces. A thread makes all that it has claimed before it waits for any other.
void prologue_make(const Prologue *prologue, Range values) {
    if (!prologue)
        return;
    const Piecework *work = &prologue->call->piecework;
    const Range wanted = {values.begin / work->pieces.per_task, divide_up(values.end, work->pieces.per_task)};
    atomic_uchar *states = piece_states(prologue);
    for (Range own = {wanted.begin}; own.begin < wanted.end; own.begin = own.end + 1) {
        own.end = own.begin;
        while (own.end < wanted.end && claim(&states[own.end]))
            own.end++;
        if (own.begin < own.end)
            work->make(prologue->call, &prologue->data, own);
        for (int64_t piece = own.begin; piece < own.end; piece++)
            atomic_store_explicit(&states[piece], PIECE_MADE, memory_order_release);
    }
    for (int64_t piece = wanted.begin; piece < wanted.end; piece++)
        while (states[piece] != PIECE_MADE)
            sched_yield();
}
