// A kind of data: its own config keys, and how to open its files as a Source.
// Declaring a `const DataType` in this folder is all it takes to add one.
#pragma once

#include "core/config/option.h"
#include "core/train/dataset.h"

// Where one lot of samples is.
typedef struct {
    const char *path; // NULL for a published set's usual folder
    void *options;    // the type's own
    bool official_test;
} DataPlace;

typedef struct {
    DataPlace place;
    bool regression;
    bool shapes_only; // a published set that is absent is described rather than downloaded
} SourceRequest;

typedef struct DataType DataType;
struct DataType {
    const char *word, *help;
    const Option *options; // may be NULL
    size_t options_size;
    Source *(*open)(Pool *pool, const DataType *type, const SourceRequest *request);
    const struct Published *published; // NULL for users' own files
};

// Every data type, from a list that the Makefile generates. It ends with NULL.
extern const DataType *const data_types[];
