// `window`: rows that follow one another in time, seen as overlapping sequences. Nothing is copied on disk.
#pragma once

#include "datasets/common/data_type.h"

extern const Option series_options[];

// Takes the rows that have no place in the source's timeline out of the split.
void series_drop_unusable(Split *rows);

typedef struct {
    int64_t limit;   // windows to keep, from the start; 0 is all
    double fraction; // of each group's windows, from its end
} SeriesHoldOut;

// Moves rows to `val`, so that no window has rows on both sides.
bool series_hold_out(Pool *pool, const SeriesSettings *series, SeriesHoldOut how, Split *train, Split *val);

// Replaces a split of rows with the windows that lie wholly inside it, and within one stretch of the
// timeline.
bool series_of_split(Pool *pool, const SeriesSettings *series, Split *split);

// From a model's schema for rows to that for windows, and back.
bool series_schema_of_windows(Pool *pool, const SeriesSettings *series, Schema *schema);
void series_schema_of_rows(const SeriesSettings *series, Schema *schema);
