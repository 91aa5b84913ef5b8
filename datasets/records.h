// The Source for files of fixed-size records. A format only has to say where its fields lie.
#pragma once

#include "datasets/labels.h"

enum { MOST_PARTS = 5 };

typedef struct {
    Field inputs, labels;
    int64_t count;
} Part;

// Fill in the parts and the source's name, shape and `planar`, then call records_finish.
typedef struct {
    Source source;
    Part parts[MOST_PARTS];
    int part_count;
    Labels labels;
    int32_t *classes; // of every record, where they are few enough to keep; it saves the loader a read
} Records;

Records *records_new(Pool *pool);

// Finds the classes. Where `ok` is false or that fails, it closes the files and returns NULL.
// `published` names the labels 0, 1, ... of a known set, and may be NULL.
Source *records_finish(Records *records, bool ok, bool regression, const Classes *published);
