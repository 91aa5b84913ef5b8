// Sequences of different lengths in one pass.
#pragma once

#include "core/loader/loader_job.h"

// The time axis that sequences of up to this length get. There are few such sizes, so each can have a
// program.
int time_for_length(int length, int longest);

// Narrows the pass's padded sequences to the time that its longest needs, which it returns, and writes their
// lengths.
int pack_sequences(const Schema *schema, const PassLayout *layout, int samples, char *memory);
