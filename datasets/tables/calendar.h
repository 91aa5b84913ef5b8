// A table's dates: as features, and as the times of a series.
#pragma once

#include "datasets/tables/table.h"

// Finds the columns that give a series its times, unless `data.time` has named one.
bool calendar_find_times(Table *table, const Dialect *dialect, TableColumn *named);

// Takes the order of day and month from the first rows, where they show it and no key gives it.
void calendar_study(Table *table, const Dialect *dialect);

// Whether some column has dates whose order is still open.
bool calendar_is_unsettled(const Table *table);

// Learns the order from the row in hand.
void calendar_look(Table *table);

RowStatus calendar_read_features(Table *table, TableColumn *column, float features[DATE_FEATURES]);

// What one row of a series says of its place.
typedef struct {
    double time;
    uint64_t group; // a hash of its cells
    bool is_read;   // the row has all its cells
    bool is_usable;
} RowTime;

// From the row in hand.
RowStatus calendar_read_time(const Table *table, RowTime *time);

// Updates `moment` from each row in turn. What the row lacks stays as it was, and the row is then not usable.
bool calendar_place_row(Table *table, const RowTime *time, Key id, Moment *moment);

// Both of those, for the row in hand.
RowStatus calendar_read_moment(Table *table, Moment *moment);

// After all rows, where the id seems to name series rather than rows.
bool calendar_note_ids(const Table *table, int64_t rows);

// That of the row in hand, where no first rows could show which column has the times; may be NaN.
double calendar_guess_date(const Table *table);

TimelineBuilder calendar_timeline(const Table *table);
