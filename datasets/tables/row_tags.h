// What a prepared table keeps of each row beside its record: the name that `predict` would give it, and a
// hash of its group. Nothing is kept for the first rows as long as their numbers say all.
#pragma once

#include "core/base/dictionary.h"
#include "datasets/cache/scratch.h"

typedef struct {
    const char *id; // NULL where the row goes by
    int64_t number; // this, which also counts the rows that were left out
    uint32_t group;
} RowTag;

// Set `has_groups` in a zeroed one. It always needs tag_writer_free.
typedef struct {
    bool has_groups;
    int64_t rows, untagged;
    Pool pool;
    Scratch tags;
    int64_t *block_starts; // in `tags`
    int64_t block_count, bytes;
    Hash groups;
} TagWriter;

// The parts of the next record's RowTag.
bool tag_writer_add(TagWriter *writer, Key id, int64_t number, uint32_t group);

// Appends the tags to the entry, and returns what row_tags_open needs to find them. The groups become part of
// the entry's digest, since they decide the splits.
json_t *tag_writer_finish(TagWriter *writer, Preparation *out);
void tag_writer_free(TagWriter *writer);

typedef struct {
    const InputFile *file;
    bool has_groups;
    int64_t untagged, index_offset, tags_offset;
} RowTags;

RowTags row_tags_open(const InputFile *file, const json_t *description);

// A block of tags, kept because records are mostly asked for in order. A zeroed one is empty, and its pool
// needs freeing.
typedef struct {
    Pool pool;
    Range records;
    RowTag *tags;
} TagBlock;

// Its id lasts until the next call with this block.
bool row_tags_read(const RowTags *tags, int64_t rows, int64_t record, TagBlock *block, RowTag *tag);
