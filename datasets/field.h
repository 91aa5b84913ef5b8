// A column of fixed-size records in a file.
#pragma once

#include "core/base/file.h"
#include "core/base/number.h"

typedef struct {
    InputFile file;
    int64_t offset, stride; // of the first record's values, and from one record to the next
    int64_t values;         // in a record
    NumberType type;
    bool is_text; // the values are the characters of one string, padded with zeros
} Field;

static inline int64_t field_bytes(const Field *field) {
    return field->values * field->type.bytes;
}

// The records' values as they are stored, side by side.
bool field_read(const Field *field, Range records, void *into);
bool field_read_floats(const Field *field, Range records, float *into);
