// Writes the passes of a job into host memory, one after the other.
#pragma once

#include "core/train/loader.h"
#include "core/train/reader.h"

typedef struct {
    const LoaderJob *job;
    PassLayout layout;
    Reader reader;
    int64_t step;
    int pass;

    int64_t *records;    // of the pass; only for alternating flips
    int32_t *spare_mask; // only where masks move

    // Where samples have many labels, of which some may be missing, and a batch takes several passes or
    // ranks, a second reader goes ahead to count them.
    Reader counter;
    char *counted; // the memory of one pass
    int64_t batch_labels;
} PassReader;

bool pass_reader_open(Pool *pool, PassReader *reader, const LoaderJob *job);
bool pass_reader_next(PassReader *reader, char *memory);
