#include "core/train/reader.h"

#include <string.h>

#include "core/base/random.h"

enum {
    SMALLEST_BLOCK = 4 << 10,
    USUAL_BLOCK = 16 << 10,   // a read of this size costs little more than its copy
    USUAL_RECORDS = 16,       // more in a block would only coarsen the shuffle
    LARGEST_BLOCK = 64 << 10, // for files that may not fit the page cache, where seeks cost more
    BLOCKS_IN_FILE = 1 << 18, // blocks grow once a file has more than this many
    WINDOW_BYTES = 4 << 20,
    FEWEST_BLOCKS = 256, // in a window
    MOST_BLOCKS = 512,
    WHOLE_WINDOW = 8 << 20,
};

bool reader_open(Pool *pool, Reader *reader, const Split *split, bool shuffle, int streams) {
    const Source *source = split->source;
    int64_t record_bytes = input_bytes(&source->format) + target_bytes(&source->format);
    int64_t file_bytes = source->count * record_bytes,
            usual = clamp64(USUAL_RECORDS * record_bytes, SMALLEST_BLOCK, USUAL_BLOCK);
    int64_t block_bytes =
        shuffle ? clamp64(file_bytes / BLOCKS_IN_FILE, usual, LARGEST_BLOCK) : LARGEST_BLOCK;
    *reader = (Reader){split, shuffle,
                       file_bytes <= WHOLE_WINDOW ? source->count : max64(1, block_bytes / record_bytes)};
    reader->streams = min64(streams, split->count);
    reader->first_member = streams ? split_first(split) : 0;
    if (source->read_variant || streams)
        reader->block_records = 1;
    reader->blocks = divide_up(source->count, reader->block_records);
    if (reader->block_records == 1)
        return true;
    reader->window_blocks =
        shuffle ? min64(clamp64(WINDOW_BYTES / block_bytes, FEWEST_BLOCKS, MOST_BLOCKS), reader->blocks) : 1;
    size_t records = (size_t)(reader->window_blocks * reader->block_records);
    reader->inputs = pool_alloc(pool, records, (size_t)input_bytes(&source->format));
    reader->targets = pool_alloc(pool, records, (size_t)target_bytes(&source->format));
    reader->order = POOL_NEW(pool, int32_t, records);
    reader->block_starts = POOL_NEW(pool, int64_t, reader->window_blocks);
    return reader->inputs && reader->targets && reader->order && reader->block_starts;
}

static Range next_block(Reader *reader) {
    int64_t index = reader->next_block++;
    int64_t block = reader->shuffle ? random_permute(reader->key, index, reader->blocks) : index;
    return (Range){block * reader->block_records,
                   min64((block + 1) * reader->block_records, reader->split->source->count)};
}

static int64_t next_member(Reader *reader) {
    int64_t record = 0;
    if (reader->streams) {
        int64_t place = reader->next_block++;
        return reader->first_member +
               even_share(reader->split->count, reader->streams, place % reader->streams).begin +
               place / reader->streams;
    }
    do
        record = next_block(reader).begin;
    while (!split_has(reader->split, record));
    return record;
}

// Moves on to the next window. Without `load` it only counts the members.
static bool next_window(Reader *reader, bool load) {
    const Source *source = reader->split->source;
    int64_t end = min64(reader->next_block + reader->window_blocks, reader->blocks);
    uint64_t key = random_bits(reader->key, ~(uint64_t)end);
    reader->window_count = reader->window_used = 0;
    for (int64_t place = 0; reader->next_block < end; place += reader->block_records) {
        Range records = next_block(reader);
        int64_t before = reader->window_count;
        reader->block_starts[place / reader->block_records] = records.begin;
        for (int64_t record = records.begin; record < records.end; record++) {
            reader->order[reader->window_count] = (int32_t)(place + record - records.begin);
            reader->window_count += split_has(reader->split, record);
        }
        if (load && !reader->holds_everything && reader->window_count > before &&
            !source->read(source, records, reader->inputs + place * input_bytes(&source->format),
                          reader->targets + place * target_bytes(&source->format)))
            return false;
    }
    reader->holds_everything |= load && reader->blocks == 1;
    for (int64_t i = reader->window_count - 1; load && reader->shuffle && i > 0; i--) {
        int64_t other = random_below(key, (uint64_t)i, i + 1);
        int32_t moved = reader->order[i];
        reader->order[i] = reader->order[other];
        reader->order[other] = moved;
    }
    return true;
}

bool reader_seek(Reader *reader, uint64_t key, int64_t position) {
    reader->key = key;
    reader->next_block = reader->window_count = reader->window_used = 0;
    return reader_skip(reader, position);
}

// Only the window that it ends in is read.
bool reader_skip(Reader *reader, int64_t count) {
    for (; !reader->order && count > 0; count--)
        next_member(reader);
    while (count > reader->window_count - reader->window_used) {
        int64_t start = reader->next_block;
        count -= reader->window_count - reader->window_used;
        next_window(reader, false);
        if (count < reader->window_count) {
            reader->next_block = start;
            if (!next_window(reader, true))
                return false;
        }
    }
    reader->window_used += count;
    return true;
}

bool reader_take(Reader *reader, int64_t count, char *inputs, char *targets, int64_t *records) {
    const Source *source = reader->split->source;
    const int64_t input_size = input_bytes(&source->format), target_size = target_bytes(&source->format);
    for (int64_t i = 0; i < count; i++) {
        char *input = inputs ? inputs + i * input_size : NULL, *target = targets + i * target_size;
        if (reader->order) {
            while (reader->window_used == reader->window_count)
                if (!next_window(reader, true))
                    return false;
            int64_t place = reader->order[reader->window_used++];
            if (input)
                memcpy(input, reader->inputs + place * input_size, (size_t)input_size);
            memcpy(target, reader->targets + place * target_size, (size_t)target_size);
            if (records)
                records[i] =
                    reader->block_starts[place / reader->block_records] + place % reader->block_records;
        } else {
            int64_t record = next_member(reader);
            if (records)
                records[i] = record;
            if (source->read_variant
                    ? !source->read_variant(source, record, random_bits(~reader->key, (uint64_t)record),
                                            input, target)
                    : !source->read(source, (Range){record, record + 1}, input, target))
                return false;
        }
    }
    int32_t *classes = (void *)targets;
    for (int64_t i = 0; reader->split->class_map && i < count * max64(source->format.labels, 1); i++)
        classes[i] = classes[i] < 0 ? -1 : reader->split->class_map[classes[i]];
    return true;
}
