// A column of fixed-size records in a file.
#pragma once

#include "core/base/file.h"
#include "core/base/number.h"

typedef struct {
    InputFile file;
    int64_t offset, stride; // of the first record's values, and from one record to the next
    int64_t values;         // in a record
    NumberType type;
    bool is_text;      // the values are the characters of one string, padded with zeros
    bool is_transient; // it is read only once, so the cache keeps no copy
} StoredArray;

static inline int64_t array_record_bytes(const StoredArray *array) {
    return array->values * array->type.bytes;
}

// The records' values as they are stored, side by side.
bool array_read(const StoredArray *array, Range records, void *into);
bool array_read_floats(const StoredArray *array, Range records, float *into);
