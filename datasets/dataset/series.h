// `window`: rows that follow one another in time, seen as overlapping sequences. Nothing is copied on disk.
#pragma once

#include "core/config/option.h"
#include "core/data/source.h"

typedef struct {
    int window; // 0 for none
    int horizon, stride;
} SeriesSettings;

extern const Option series_options[];

// The rows that this many windows and their targets cover.
static inline int64_t series_rows(const SeriesSettings *series, int64_t windows) {
    return series->window ? (windows - 1) * series->stride + series->window + series->horizon : windows;
}

static inline int64_t series_windows(const SeriesSettings *series, int64_t rows) {
    return !series->window                 ? rows
           : rows < series_rows(series, 1) ? 0
                                           : (rows - series_rows(series, 1)) / series->stride + 1;
}

// Replaces a split of contiguous rows with the windows that lie wholly inside it, so none reaches into
// another.
bool series_of_split(Pool *pool, const SeriesSettings *series, Split *split);
