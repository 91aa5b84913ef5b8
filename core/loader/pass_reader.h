// Writes passes into host memory, one after the other.
#pragma once

#include "core/loader/augmenter.h"
#include "core/loader/reader.h"

typedef struct {
    const LoaderJob *job;
    PassLayout layout;
    Reader reader;
    int64_t step;
    int pass;

    // Only where the job has augmentation.
    Augmenter augmenter;
    int64_t *records;     // of the pass
    int64_t first_record; // of the whole batch, which its last sample is mixed with

    // Each loss is divided by a sum over the whole batch. Where that depends on the targets, and a batch
    // takes several passes or ranks, a second reader goes ahead to find it.
    bool divisors_vary;
    Reader ahead;
    char *ahead_memory; // of one pass; NULL without that reader
    double divisors[MOST_OUTPUTS];
} PassReader;

bool pass_reader_open(Pool *pool, PassReader *reader, const LoaderJob *job);
bool pass_reader_next(PassReader *reader, char *memory);
