// An op that only streams through memory can be the prologue of the convolution that reads its result. Its
// last pass then runs inside that convolution's transform, a few pieces at a time. So its operands are
// fetched while the products run, and its result is read from the cache. The numbers are the same either way.
#pragma once

#include "kernels/cpu/kernel.h"

struct Prologue {
    const CpuCall *call;
    Operands data;
};

// A kernel's `prepare` calls this with `make` and `begin` set. A piece has `piece_values` of out[0], or with
// WHOLE_LINE one line of its pixels. Nothing is offered unless that tensor is an image.
enum { WHOLE_LINE = 0 };
void prologue_offer(CpuCall *call, Piecework work, int64_t piece_values);

// Does all of the op's work but the pieces.
void prologue_begin(const Prologue *prologue);

// Returns once these values of the result are made, by this thread or another. `prologue` may be NULL.
void prologue_make(const Prologue *prologue, Range values);
