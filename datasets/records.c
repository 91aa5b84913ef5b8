#include "datasets/records.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_KEPT_CLASSES = 1 << 21 };

static bool read_targets(const Records *records, const Part *part, Range own, int64_t first, void *targets) {
    if (records->source.format.targets)
        return field_read_floats(&part->labels, own, targets);
    if (!records->classes)
        return labels_look_up(&records->labels, &part->labels, own, targets);
    memcpy(targets, records->classes + first, (size_t)(own.end - own.begin) * sizeof *records->classes);
    return true;
}

static bool read_records(const Source *source, Range wanted, void *inputs, void *targets) {
    const Records *records = (const Records *)source;
    int64_t start = 0;
    for (const Part *part = records->parts; start < wanted.end; start += part++->count) {
        Range own = {max64(wanted.begin - start, 0), min64(wanted.end - start, part->count)};
        if (own.begin >= own.end)
            continue;
        int64_t done = start + own.begin - wanted.begin;
        void *to = inputs ? (char *)inputs + done * input_bytes(&source->format) : NULL;
        if (to && !(source->format.dtype == DTYPE_U8 ? field_read(&part->inputs, own, to)
                                                     : field_read_floats(&part->inputs, own, to)))
            return false;
        if (targets && !read_targets(records, part, own, start + own.begin,
                                     (char *)targets + done * target_bytes(&source->format)))
            return false;
    }
    return true;
}

static void close_records(Source *source) {
    Records *records = (Records *)source;
    for (int i = 0; i < MOST_PARTS; i++) {
        input_close(&records->parts[i].inputs.file);
        input_close(&records->parts[i].labels.file);
    }
}

Records *records_new(Pool *pool) {
    Records *records = POOL_NEW(pool, Records, 1);
    if (records)
        *records = (Records){{.read = read_records, .close = close_records}, .labels.pool = pool};
    return records;
}

// Gives the labels from `first` on, which this part brought, their published names.
static bool name_classes(Classes *classes, int first, const Part *part, const Classes *published) {
    for (int i = first; i < classes->count; i++) {
        long label = strtol(classes->names[i], NULL, 10);
        if (label >= published->count)
            return refuse("%s has the label %ld, but this set has only 0 to %d", part->labels.file.path,
                          label, published->count - 1);
        classes->names[i] = published->names[label];
    }
    return true;
}

static bool learn_classes(Records *records, const Classes *published) {
    enum { AT_ONCE = 4096 };
    int32_t unkept[AT_ONCE];
    if (records->source.count <= MOST_KEPT_CLASSES) {
        records->classes = POOL_NEW(records->labels.pool, int32_t, records->source.count);
        if (!records->classes)
            return false;
    }
    int64_t start = 0;
    for (const Part *part = records->parts; part < records->parts + records->part_count;
         start += part++->count) {
        int known = records->labels.classes.count;
        for (int64_t first = 0; first < part->count; first += AT_ONCE)
            if (!labels_learn(&records->labels, &part->labels,
                              (Range){first, min64(first + AT_ONCE, part->count)},
                              records->classes ? records->classes + start + first : unkept))
                return false;
        if (published && !name_classes(&records->labels.classes, known, part, published))
            return false;
    }
    records->source.classes = records->labels.classes;
    records->source.published_classes = published;
    return true;
}

Source *records_finish(Records *records, bool ok, bool regression, const Classes *published) {
    Source *source = &records->source;
    NumberType type = records->parts->inputs.type;
    for (int i = 0; i < records->part_count; i++)
        source->count += records->parts[i].count;
    source->targets_name = records->parts->labels.file.path;
    source->format.dtype = type.kind == NUMBER_UNSIGNED && type.bytes == 1 ? DTYPE_U8 : DTYPE_F32;
    source->format.targets = regression ? (int)records->parts->labels.values : 0;
    if (ok && (source->count > 0 || refuse("%s holds no samples", source->name)) &&
        (regression || learn_classes(records, published)))
        return source;
    close_records(source);
    return NULL;
}
