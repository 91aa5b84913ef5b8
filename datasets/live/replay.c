#include "datasets/live/replay.h"

#include <string.h>

#include "core/base/machine.h"

static char *sample_at(const Replay *replay, int field, int64_t record) {
    const int64_t place = (replay->newest + record) % replay->capacity;
    return replay->fields[field] + place * field_bytes(&replay->source.schema.fields[field]);
}

static bool read_samples(const Source *source, Range records, void *const *to) {
    for (int field = 0; field < schema_count(&source->schema); field++) {
        const int64_t bytes = field_bytes(&source->schema.fields[field]);
        for (int64_t record = records.begin; to[field] && record < records.end; record++)
            memcpy((char *)to[field] + (record - records.begin) * bytes,
                   sample_at((const Replay *)source, field, record), (size_t)bytes);
    }
    return true;
}

bool replay_open(Pool *pool, Replay *replay, int64_t capacity) {
    const Schema *schema = &replay->source.schema;
    const int64_t bytes = schema_bytes(schema, schema_count(schema)), room = machine_free_memory();
    if (capacity > room / bytes)
        return refuse("data.follow.keep is %s samples of %s each, but this machine has only %s free",
                      format_count(capacity).text, format_bytes(bytes).text, format_bytes(room).text);
    replay->capacity = capacity;
    replay->source.read = read_samples;
    replay->source.is_replay = true;
    for (int field = 0; field < schema_count(schema); field++)
        if (!(replay->fields[field] =
                  pool_alloc(pool, (size_t)capacity, (size_t)field_bytes(&schema->fields[field]))))
            return false;
    return true;
}

// Reads the last `count` members, oldest first, with classes as the split maps them.
static bool read_members(Pool *pool, const Split *samples, int64_t count, void **fields) {
    const Source *source = samples->source;
    const Schema *schema = &source->schema;
    for (int field = 0; field < schema_count(schema); field++)
        if (!(fields[field] = pool_alloc(pool, (size_t)count, (size_t)field_bytes(&schema->fields[field]))))
            return false;
    for (int64_t end = source->count, begin = end, left = count; left > 0; end = --begin) {
        while (end - begin < left && split_has(samples, begin - 1))
            begin--;
        void *to[MOST_FIELDS];
        left -= end - begin;
        fields_advance(schema, fields, left, to);
        if (begin < end && !source->read(source, (Range){begin, end}, to))
            return false;
    }
    for (int target = 0; target < schema->targets; target++) {
        int32_t *classes = fields[schema->inputs + target];
        for (int64_t i = 0; samples->class_maps[target] && i < count; i++)
            classes[i] = model_class(samples->class_maps[target], classes[i]);
    }
    return true;
}

bool replay_add(Replay *replay, const Split *samples, bool are_older) {
    Source *source = &replay->source;
    const int64_t first = are_older ? source->count : 0,
                  count = min64(samples->count, replay->capacity - first);
    Pool pool = {0};
    void *fields[MOST_FIELDS] = {0};
    const bool ok = read_members(&pool, samples, count, fields);
    if (ok && !are_older)
        replay->newest = (replay->newest + replay->capacity - count) % replay->capacity;
    for (int field = 0; ok && field < schema_count(&source->schema); field++) {
        const int64_t bytes = field_bytes(&source->schema.fields[field]);
        for (int64_t age = 0; age < count; age++)
            memcpy(sample_at(replay, field, first + age), (char *)fields[field] + (count - 1 - age) * bytes,
                   (size_t)bytes);
    }
    source->count = ok ? min64(replay->capacity, source->count + count) : source->count;
    pool_free(&pool);
    return ok;
}
