#include "kernels/cpu/prologue.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum { PIECE_UNMADE, PIECE_CLAIMED, PIECE_MADE };

void prologue_offer(CpuCall *call, LastPass pass, int64_t piece_values) {
    const Tensor *image = call->op->out[0];
    if (!image || image->shape.rank != 4 || call->op->out[OP_TOTALS])
        return;
    const int64_t line_values = (int64_t)image->shape.dims[2] * image->shape.dims[3];
    pass.pieces = chunks_by(tensor_count(image), piece_values == WHOLE_LINE ? line_values : piece_values);
    pass.states = workspace_reserve(call, divide_up(pass.pieces.tasks, sizeof(float)));
    call->last_pass = pass;
}

static atomic_uchar *piece_states(const Prologue *prologue) {
    return (atomic_uchar *)((float *)prologue->data.workspace + prologue->call->last_pass.states);
}

void prologue_begin(const Prologue *prologue) {
    const LastPass *pass = &prologue->call->last_pass;
    memset(piece_states(prologue), PIECE_UNMADE, (size_t)pass->pieces.tasks);
    if (pass->lead_up)
        pass->lead_up(prologue->call, &prologue->data);
}

static bool claim(atomic_uchar *state) {
    unsigned char expected = PIECE_UNMADE;
    return *state == expected && atomic_compare_exchange_strong(state, &expected, PIECE_CLAIMED);
}

// Neighbouring tiles share pieces. A thread makes all that it has claimed before it waits for any other.
void prologue_make(const Prologue *prologue, Range values) {
    if (!prologue)
        return;
    const LastPass *pass = &prologue->call->last_pass;
    const Range wanted = {values.begin / pass->pieces.per_task, divide_up(values.end, pass->pieces.per_task)};
    atomic_uchar *states = piece_states(prologue);
    for (Range own = {wanted.begin}; own.begin < wanted.end; own.begin = own.end + 1) {
        own.end = own.begin;
        while (own.end < wanted.end && claim(&states[own.end]))
            own.end++;
        if (own.begin < own.end)
            pass->make(prologue->call, &prologue->data, own);
        for (int64_t piece = own.begin; piece < own.end; piece++)
            atomic_store_explicit(&states[piece], PIECE_MADE, memory_order_release);
    }
    for (int64_t piece = wanted.begin; piece < wanted.end; piece++)
        while (states[piece] != PIECE_MADE)
            sched_yield();
}
