// A table that has been parsed once into the cache, as records of floats (see table.h).
#pragma once

#include "datasets/cache/cache.h"
#include "datasets/tables/row_tags.h"
#include "datasets/tables/table.h"

typedef struct {
    Prepared cached;
    int64_t rows;
    int slots;
    Columns columns;    // a column's categories are its words by number, a target's too
    int longest_text;   // in tokens
    int *slot_of;       // by column
    Timeline *timeline; // NULL unless it is a series that is broken or out of order
    RowTags tags;
} PreparedTable;

// `prepared->cached` needs closing either way.
bool table_prepare(Pool *pool, const TableRequest *how, Problems *problems, PreparedTable *prepared);

static inline bool prepared_table_read(const PreparedTable *table, Range records, float *slots) {
    int64_t stride = table->slots * (int64_t)sizeof(float);
    return input_read(&table->cached.file, records.begin * stride, slots,
                      (records.end - records.begin) * stride);
}
