// The Source for files of fixed-size records. A format only has to say where its arrays lie.
#pragma once

#include "datasets/arrays/labels.h"

enum { MOST_PARTS = 5 };

// Some of the records, with an array for each field.
typedef struct {
    StoredArray arrays[MOST_FIELDS];
    int64_t count;
} Part;

// Fill in the parts and the source's name and schema, then call records_finish.
typedef struct {
    Source source;
    Part parts[MOST_PARTS];
    int part_count;
    float divisors[MOST_FIELDS]; // of floats; 0 for none
    Labels labels[MOST_FIELDS];
    int32_t *classes[MOST_FIELDS]; // of every record, where they are few enough to keep; it saves the loader
                                   // a read
} Records;

Records *records_new(Pool *pool);

// Finds the classes. Where `ok` is false or that fails, it closes the files and returns NULL.
// `published` names the labels 0, 1, ... of a known set, and may be NULL.
Source *records_finish(Records *records, bool ok, const Names *published);
