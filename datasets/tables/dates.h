// Dates as people and programs write them, perhaps with a time of day and a zone.
#pragma once

#include <time.h>

#include "core/data/columns.h"

// What a text means under each order of day and month, in seconds since 1970 on the clock that it shows; NaN
// where it is no date.
typedef struct {
    double day_first, month_first;
    int zone;            // seconds ahead of UTC
    bool has_two_orders; // its form does, even if both give the same day
} Date;

bool date_read(const char *text, Date *date);

// 202401, 20240131 or so on to the second, which only a column of times can be trusted to mean.
bool date_read_compact(const char *text, Date *date);

// A time of day, perhaps with a fraction of a second and a zone.
bool clock_read(const char *text, double *seconds, int *zone);

// The only order in which it is a date; UNSETTLED where either will do.
DateOrder date_shown_order(const Date *date);

// Whether the order matters, and the text does not show it.
static inline bool date_is_ambiguous(const Date *date) {
    return date->day_first < date->month_first || date->day_first > date->month_first;
}

void date_features(double seconds, float features[DATE_FEATURES]);

// As timegm, whose one lock all threads would queue for.
int64_t seconds_since_1970(const struct tm *time);
