// The columns of a training table, and what each is for.
#pragma once

#include "core/data/codec.h"

typedef enum {
    COLUMN_IGNORED,
    COLUMN_ID,
    COLUMN_TARGET,
    COLUMN_WEIGHT,
    COLUMN_NUMBER,
    COLUMN_DATE,
    COLUMN_CATEGORY,
    COLUMN_TEXT,
    COLUMN_ROLE_COUNT
} ColumnRole;

// Whether it is part of the input that goes by `columns`.
static inline bool column_is_feature(ColumnRole role) {
    return role >= COLUMN_NUMBER && role <= COLUMN_CATEGORY;
}

static inline bool column_is_input(ColumnRole role) {
    return role >= COLUMN_NUMBER;
}

// The days since 2000, and then the sine and cosine of the place in the year, the week and the day.
enum { DATE_FEATURES = 7 };

// Of a date such as 01/02/2024.
typedef enum { DATES_UNSETTLED, DATES_DAY_FIRST, DATES_MONTH_FIRST } DateOrder;

extern const char *const date_orders[]; // as in the config

typedef struct {
    const char *name;
    ColumnRole role;
    float fill;       // for a missing number, or the day of a missing date
    const char *unit; // that its numbers have, such as $ or %; may be NULL
    DateOrder date_order;
    bool is_blank;    // a trailing separator made it
    bool is_verbatim; // only an empty cell is missing
    Names categories; // each is one input; that of a missing value has the empty name
    // For a column_embedding:
    bool is_numbered;   // its one input is its category's place among those of all columns, or -1; it comes
                        // after all others
    bool marks_missing; // a last input is 1 where its number or date is missing
    int64_t missing;    // cells, while the table is open
} Column;

// The columns of the training table, in the order in which they become inputs.
typedef struct {
    Column *columns;
    int count; // 0 for other data
    bool has_header;
    bool is_former; // it was read by the rules of release 0.1.0, which its model therefore keeps
    Names targets;
} Columns;

static inline int column_features(const Column *column) {
    if (column->role == COLUMN_CATEGORY)
        return column->is_numbered ? 1 : column->categories.count;
    return (column->role == COLUMN_DATE ? DATE_FEATURES : column->role == COLUMN_NUMBER) +
           column->marks_missing;
}

static inline bool columns_are_numbered(const Columns *table) {
    for (int i = 0; i < table->count; i++)
        if (table->columns[i].is_numbered)
            return true;
    return false;
}

static inline int64_t columns_features(const Columns *table) {
    int64_t features = 0;
    for (int i = 0; i < table->count; i++)
        features += column_features(&table->columns[i]);
    return features;
}

extern const char *const column_roles[COLUMN_ROLE_COUNT];

json_t *columns_to_json(const Columns *table);
bool columns_from_json(Pool *pool, const json_t *from, Columns *to);
