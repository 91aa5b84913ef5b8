// The columns of a training table, and what each is for.
#pragma once

#include "core/data/codec.h"

typedef enum {
    COLUMN_IGNORED,
    COLUMN_ID,
    COLUMN_TARGET,
    COLUMN_WEIGHT,
    COLUMN_NUMBER,
    COLUMN_CATEGORY,
    COLUMN_TEXT,
    COLUMN_ROLE_COUNT
} ColumnRole;

// Whether it is part of the input that goes by `columns`.
static inline bool column_is_feature(ColumnRole role) {
    return role == COLUMN_NUMBER || role == COLUMN_CATEGORY;
}

static inline bool column_is_input(ColumnRole role) {
    return role >= COLUMN_NUMBER;
}

typedef struct {
    const char *name;
    ColumnRole role;
    float fill;       // for a missing number
    Names categories; // each is one input; that of a missing value has the empty name
    int64_t missing;  // cells, while the table is open
} Column;

// The columns of the training table, in the order in which they become inputs.
typedef struct {
    Column *columns;
    int count; // 0 for other data
    bool has_header;
    Names targets;
} Columns;

static inline int64_t columns_features(const Columns *table) {
    int64_t features = 0;
    for (int i = 0; i < table->count; i++)
        features += table->columns[i].role == COLUMN_CATEGORY ? table->columns[i].categories.count
                                                              : table->columns[i].role == COLUMN_NUMBER;
    return features;
}

extern const char *const column_roles[COLUMN_ROLE_COUNT];

json_t *columns_to_json(const Columns *table);
bool columns_from_json(Pool *pool, const json_t *from, Columns *to);
