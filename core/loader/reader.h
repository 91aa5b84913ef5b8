// Streams a split in one epoch's order, in memory that does not grow with the data.
//
// Records are read in blocks of a few pages, and the blocks come in random order. A window of hundreds
// of blocks is then shuffled record by record, so that even a file sorted by class gives mixed batches.
// For records of over 8 KB, and for data that fits one window, that is a full shuffle.
#pragma once

#include "core/data/source.h"

typedef struct {
    const Split *split;
    bool shuffle;
    int threads;
    int64_t record_bytes, block_records, blocks, window_blocks;
    void *window[MOST_FIELDS]; // its records; NULLs where each is read straight to its place
    int32_t *order;            // the window's members, as places in it
    int64_t *block_starts;     // the first record of each block in the window
    bool holds_everything;     // the one window is loaded, and need only be shuffled again

    int64_t streams, first_member;

    uint64_t key;
    int64_t next_block, chosen_blocks, window_count, window_used;
} Reader;

// The most that a reader holds.
enum { READER_BYTES = 8 << 20 };

// With `streams`, the split's contiguous records are cut into that many stretches, which take turns. The
// order does not depend on `threads`.
bool reader_open(Pool *pool, Reader *reader, const Split *split, bool shuffle, int streams, int threads);

// Starts the order that `key` gives, `position` samples in.
bool reader_seek(Reader *reader, uint64_t key, int64_t position);

bool reader_skip(Reader *reader, int64_t count);

// The next samples, with classes as the model numbers them. The epoch must have that many left.
// `to` has a place for each field, of which the inputs' may be NULL. `records`, which may be NULL too,
// receives their numbers in the source.
bool reader_take(Reader *reader, int64_t count, void *const *to, int64_t *records);

// The record that would be taken next, of which the epoch must have one left.
bool reader_peek(Reader *reader, int64_t *record);

// Any one record, as reader_take would give it, into this place of `to`.
bool reader_read(const Reader *reader, int64_t record, void *const *to, int64_t place);
