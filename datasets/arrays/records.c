#include "datasets/arrays/records.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_KEPT_CLASSES = 1 << 21 };

// `own` counts within the part, and `first` is the same record among all.
static bool read_field(const Records *records, const Part *part, int place, Range own, int64_t first,
                       void *to) {
    const StoredArray *array = &part->arrays[place];
    const DType dtype = records->source.schema.fields[place].dtype;
    if (dtype == DTYPE_U8)
        return array_read(array, own, to);
    if (dtype == DTYPE_F32) {
        const bool ok = array_read_floats(array, own, to);
        for (int64_t i = 0; ok && records->divisors[place] > 1 && i < (own.end - own.begin) * array->values;
             i++)
            ((float *)to)[i] /= records->divisors[place];
        return ok;
    }
    if (!records->classes[place])
        return labels_look_up(&records->labels[place], array, own, to);
    memcpy(to, records->classes[place] + first, (size_t)(own.end - own.begin) * sizeof(int32_t));
    return true;
}

static bool read_records(const Source *source, Range wanted, void *const *to) {
    const Records *records = (const Records *)source;
    int64_t start = 0;
    for (const Part *part = records->parts; start < wanted.end; start += part++->count) {
        const Range own = {max64(wanted.begin - start, 0), min64(wanted.end - start, part->count)};
        if (own.begin >= own.end)
            continue;
        void *moved[MOST_FIELDS] = {0};
        fields_advance(&source->schema, to, start + own.begin - wanted.begin, moved);
        for (int i = 0; i < schema_count(&source->schema); i++)
            if (moved[i] && !read_field(records, part, i, own, start + own.begin, moved[i]))
                return false;
    }
    return true;
}

static void close_records(Source *source) {
    Records *records = (Records *)source;
    for (int part = 0; part < MOST_PARTS; part++)
        for (int i = 0; i < MOST_FIELDS; i++)
            input_close(&records->parts[part].arrays[i].file);
}

Records *records_new(Pool *pool) {
    Records *records = POOL_NEW(pool, Records, 1);
    if (!records)
        return NULL;
    records->source = (Source){.read = read_records, .close = close_records};
    for (int i = 0; i < MOST_FIELDS; i++)
        records->labels[i].pool = pool;
    return records;
}

// Gives the labels from `first` on, which this part brought, their published names.
static bool name_classes(Names *classes, int first, const char *path, const Names *published) {
    for (int i = first; i < classes->count; i++) {
        long label = strtol(classes->names[i], NULL, 10);
        if (label >= published->count)
            return refuse("%s has the label %ld, but this set has only 0 to %d", path, label,
                          published->count - 1);
        classes->names[i] = published->names[label];
    }
    return true;
}

static bool learn_classes(Records *records, int place, const Names *published) {
    enum { AT_ONCE = 4096 };
    Labels *labels = &records->labels[place];
    int32_t unkept[AT_ONCE], *kept = NULL;
    if (records->source.count <= MOST_KEPT_CLASSES &&
        !(kept = POOL_NEW(labels->pool, int32_t, records->source.count)))
        return false;
    int64_t start = 0;
    for (const Part *part = records->parts; part < records->parts + records->part_count;
         start += part++->count) {
        const int known = labels->classes.count;
        for (int64_t first = 0; first < part->count; first += AT_ONCE)
            if (!labels_learn(labels, &part->arrays[place],
                              (Range){first, min64(first + AT_ONCE, part->count)},
                              kept ? kept + start + first : unkept))
                return false;
        if (published && !name_classes(&labels->classes, known, part->arrays[place].file.path, published))
            return false;
    }
    records->classes[place] = kept;
    records->source.schema.fields[place].codec.names = labels->classes;
    records->source.published_classes = published;
    return true;
}

Source *records_finish(Records *records, bool ok, const Names *published) {
    Source *source = &records->source;
    for (int i = 0; i < records->part_count; i++)
        source->count += records->parts[i].count;
    ok = ok && (source->count > 0 || refuse("%s holds no samples", source->name));
    for (int i = 0; ok && i < schema_count(&source->schema); i++)
        ok = source->schema.fields[i].dtype != DTYPE_I32 || learn_classes(records, i, published);
    if (!ok)
        close_records(source);
    return ok ? source : NULL;
}
