// Sequences of different lengths in one pass.
#pragma once

#include "core/loader/loader_job.h"

// Rounds up to a multiple of `step`, and from 8 steps on to one of four sizes in each doubling. Those are few
// enough for each to have a program, and close enough that under a fifth of a large one is padding.
int padded_size(int size, int step, int most);

// The time axis that sequences of up to this length get.
static inline int time_for_length(int length, int longest) {
    return padded_size(length, 8, longest);
}

// Narrows the pass's padded sequences to the time that its longest needs, which it returns, and writes their
// lengths.
int pack_sequences(const Schema *schema, const PassLayout *layout, int samples, char *memory);
