#include "core/loader/reader.h"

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
    SMALLEST_SHARE = 32 << 10, // that repays waking a thread to gather it
};

bool reader_open(Pool *pool, Reader *reader, const Split *split, bool shuffle, int streams, int threads) {
    const Source *source = split->source;
    int64_t record_bytes = schema_bytes(&source->schema, schema_count(&source->schema));
    int64_t file_bytes = source->count * record_bytes,
            usual = clamp64(USUAL_RECORDS * record_bytes, SMALLEST_BLOCK, USUAL_BLOCK);
    int64_t block_bytes =
        shuffle ? clamp64(file_bytes / BLOCKS_IN_FILE, usual, LARGEST_BLOCK) : LARGEST_BLOCK;
    *reader = (Reader){.split = split,
                       .shuffle = shuffle,
                       .threads = threads,
                       .record_bytes = record_bytes,
                       .block_records =
                           file_bytes <= WHOLE_WINDOW ? source->count : max64(1, block_bytes / record_bytes)};
    reader->streams = min64(streams, split->count);
    reader->first_member = streams ? split_first(split) : 0;
    if (split->is_cropped || streams || source->is_replay)
        reader->block_records = 1;
    reader->blocks = divide_up(source->count, reader->block_records);
    if (reader->block_records == 1)
        return true;
    const int64_t usual_blocks = WINDOW_BYTES / block_bytes;
    reader->window_blocks = min64(reader->blocks, shuffle ? clamp64(usual_blocks, FEWEST_BLOCKS, MOST_BLOCKS)
                                                  : threads > 1 ? usual_blocks
                                                                : 1);
    size_t records = (size_t)(reader->window_blocks * reader->block_records);
    for (int i = 0; i < schema_count(&source->schema); i++)
        if (!(reader->window[i] = pool_alloc(pool, records, (size_t)field_bytes(&source->schema.fields[i]))))
            return false;
    reader->order = POOL_NEW(pool, int32_t, records);
    reader->block_starts = POOL_NEW(pool, int64_t, reader->window_blocks);
    return reader->order && reader->block_starts;
}

typedef bool ReaderTask(void *context, int64_t index);

// After a failure on any thread, the tasks are run again on this one, where the error is wanted.
static bool share_out(const Reader *reader, int64_t count, ReaderTask *task, void *context) {
    enum { RUNS_FOR_A_THREAD = 16 };
    bool ok = true;
    if (reader->threads > 1 && count > 1) {
#pragma omp parallel for schedule(dynamic, divide_up(count / reader->threads + 1, RUNS_FOR_A_THREAD)) \
    num_threads(reader->threads) reduction(&& : ok)
        for (int64_t index = 0; index < count; index++)
            ok = ok && task(context, index);
        if (ok)
            return true;
    }
    for (int64_t index = 0; index < count; index++)
        if (!task(context, index))
            return false;
    return true;
}

// The first record of the next block.
static int64_t next_block(Reader *reader) {
    const int64_t index = reader->next_block++;
    return (reader->shuffle ? random_permute(reader->key, index, reader->blocks) : index) *
           reader->block_records;
}

static int64_t next_member(Reader *reader) {
    int64_t record = 0;
    if (reader->split->source->is_replay)
        return random_below(reader->key, (uint64_t)reader->next_block++, reader->split->source->count);
    if (reader->streams) {
        int64_t place = reader->next_block++;
        return reader->first_member +
               even_share(reader->split->count, reader->streams, place % reader->streams).begin +
               place / reader->streams;
    }
    do
        record = next_block(reader);
    while (!split_has(reader->split, record));
    return record;
}

static Range block_in_window(const Reader *reader, int64_t block) {
    const int64_t first = reader->block_starts[block];
    return (Range){first, min64(first + reader->block_records, reader->split->source->count)};
}

// Moves on to the next window, of which nothing is listed or read yet.
static void choose_blocks(Reader *reader) {
    reader->window_used = 0;
    reader->chosen_blocks = min64(reader->window_blocks, reader->blocks - reader->next_block);
    for (int64_t block = 0; block < reader->chosen_blocks; block++)
        reader->block_starts[block] = next_block(reader);
}

static void list_members(Reader *reader) {
    int64_t count = 0;
    for (int64_t block = 0; block < reader->chosen_blocks; block++) {
        const Range records = block_in_window(reader, block);
        for (int64_t record = records.begin; record < records.end; record++) {
            reader->order[count] = (int32_t)(block * reader->block_records + record - records.begin);
            count += split_has(reader->split, record);
        }
    }
    reader->window_count = count;
}

static void shuffle_members(Reader *reader) {
    const uint64_t key = random_bits(reader->key, ~(uint64_t)reader->next_block);
    for (int64_t i = reader->window_count - 1; i > 0; i--) {
        int64_t other = random_below(key, (uint64_t)i, i + 1);
        int32_t moved = reader->order[i];
        reader->order[i] = reader->order[other];
        reader->order[other] = moved;
    }
}

static bool read_block(const Reader *reader, int64_t block) {
    const Source *source = reader->split->source;
    const Range records = block_in_window(reader, block);
    int64_t member = records.begin;
    while (member < records.end && !split_has(reader->split, member))
        member++;
    void *to[MOST_FIELDS];
    fields_advance(&source->schema, reader->window, block * reader->block_records, to);
    return member == records.end || source->read(source, records, to);
}

// The first task puts the members in order, while the others read a block each.
static bool load_piece(void *context, int64_t index) {
    Reader *reader = context;
    if (index > 0)
        return read_block(reader, index - 1);
    list_members(reader);
    if (reader->shuffle)
        shuffle_members(reader);
    return true;
}

static bool load_window(Reader *reader) {
    if (!share_out(reader, 1 + (reader->holds_everything ? 0 : reader->chosen_blocks), load_piece, reader))
        return false;
    reader->holds_everything = reader->blocks == 1;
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
        count -= reader->window_count - reader->window_used;
        choose_blocks(reader);
        list_members(reader);
        if (count < reader->window_count && !load_window(reader))
            return false;
    }
    reader->window_used += count;
    return true;
}

// Most targets are one word, which a call to memcpy would take several times as long over. A short record
// ends before the processor could guess that its next line is wanted.
static void gather(char *to, const char *from, const int32_t *places, int64_t count, int64_t size) {
    enum { AHEAD = 8, FETCHED_BYTES = 4 * CACHE_LINE };
    for (int64_t i = 0; size == sizeof(int32_t) && i < count; i++)
        memcpy(to + i * size, from + places[i] * size, sizeof(int32_t));
    for (int64_t i = 0; size != sizeof(int32_t) && i < count; i++) {
        for (int64_t at = 0; i + AHEAD < count && at < min64(size, FETCHED_BYTES); at += CACHE_LINE)
            __builtin_prefetch(from + places[i + AHEAD] * size + at);
        memcpy(to + i * size, from + places[i] * size, (size_t)size);
    }
}

static bool find_unused_window(Reader *reader) {
    while (reader->window_used == reader->window_count) {
        choose_blocks(reader);
        if (!load_window(reader))
            return false;
    }
    return true;
}

static int64_t record_in_window(const Reader *reader, int32_t place) {
    return reader->block_starts[place / reader->block_records] + place % reader->block_records;
}

// Some samples of a reader_take.
typedef struct {
    const Reader *reader;
    void *const *to;
    Range samples; // as places in `to`
    union {
        int64_t shares;         // that the window's next members are gathered in
        const int64_t *records; // that are read one by one
    };
} Taking;

static bool gather_share(void *context, int64_t index) {
    const Taking *taking = context;
    const Reader *reader = taking->reader;
    const Schema *schema = &reader->split->source->schema;
    const Range share = even_share(taking->samples.end - taking->samples.begin, taking->shares, index);
    void *to[MOST_FIELDS];
    fields_advance(schema, taking->to, taking->samples.begin + share.begin, to);
    for (int field = 0; field < schema_count(schema); field++)
        if (to[field])
            gather(to[field], reader->window[field], reader->order + reader->window_used + share.begin,
                   share.end - share.begin, field_bytes(&schema->fields[field]));
    return true;
}

static bool take_from_windows(Reader *reader, int64_t count, void *const *to, int64_t *records) {
    for (int64_t done = 0, some = 0; done < count; done += some, reader->window_used += some) {
        if (!find_unused_window(reader))
            return false;
        some = min64(count - done, reader->window_count - reader->window_used);
        const int64_t shares = clamp64(some * reader->record_bytes / SMALLEST_SHARE, 1, reader->threads);
        share_out(reader, shares, gather_share, &(Taking){reader, to, {done, done + some}, .shares = shares});
        for (int64_t i = 0; records && i < some; i++)
            records[done + i] = record_in_window(reader, reader->order[reader->window_used + i]);
    }
    return true;
}

static bool read_one(const Reader *reader, int64_t record, void *const *to, int64_t place) {
    const Source *source = reader->split->source;
    void *own[MOST_FIELDS];
    fields_advance(&source->schema, to, place, own);
    return source->read(source, (Range){record, record + 1}, own);
}

static bool read_sample(void *context, int64_t index) {
    const Taking *taking = context;
    return read_one(taking->reader, taking->records[index], taking->to, taking->samples.begin + index);
}

static bool take_singly(Reader *reader, int64_t count, void *const *to, int64_t *taken) {
    enum { AT_ONCE = 256 };
    for (int64_t first = 0; first < count; first += AT_ONCE) {
        int64_t records[AT_ONCE], some = min64(AT_ONCE, count - first);
        for (int64_t i = 0; i < some; i++)
            records[i] = next_member(reader);
        if (taken)
            memcpy(taken + first, records, (size_t)some * sizeof *records);
        if (!share_out(reader, some, read_sample,
                       &(Taking){reader, to, {first, first + some}, .records = records}))
            return false;
    }
    return true;
}

static void map_classes(const Field *target, const int32_t *map, int64_t samples, void *values) {
    const int64_t count = samples * shape_count(target->shape);
    int32_t *classes = values;
    float *boxes = values;
    if (field_has_boxes(target))
        for (int64_t i = BOX_CLASS; i < count; i += BOX_VALUES)
            boxes[i] = (float)model_class(map, (int32_t)boxes[i]);
    else
        for (int64_t i = 0; i < count; i++)
            classes[i] = model_class(map, classes[i]);
}

static void map_targets(const Split *split, void *const *to, int64_t samples) {
    const Schema *schema = &split->source->schema;
    for (int target = 0; target < schema->targets; target++)
        if (split->class_maps[target])
            map_classes(schema_target(schema, target), split->class_maps[target], samples,
                        to[schema->inputs + target]);
}

bool reader_take(Reader *reader, int64_t count, void *const *to, int64_t *records) {
    if (!(reader->order ? take_from_windows : take_singly)(reader, count, to, records))
        return false;
    map_targets(reader->split, to, count);
    return true;
}

bool reader_peek(Reader *reader, int64_t *record) {
    if (reader->order && !find_unused_window(reader))
        return false;
    Reader ahead = *reader;
    *record =
        reader->order ? record_in_window(reader, reader->order[reader->window_used]) : next_member(&ahead);
    return true;
}

bool reader_read(const Reader *reader, int64_t record, void *const *to, int64_t place) {
    void *own[MOST_FIELDS];
    fields_advance(&reader->split->source->schema, to, place, own);
    if (!read_one(reader, record, own, 0))
        return false;
    map_targets(reader->split, own, 1);
    return true;
}
