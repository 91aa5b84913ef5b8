// Puts a table's rows in the order of time, and finds where its rhythm breaks.
#pragma once

#include "core/data/source.h"
#include "datasets/cache/problems.h"

// Where one row lies.
typedef struct {
    double time; // for dates, seconds since 1970
    int32_t group;
    bool is_usable;
} Moment;

// How often times go each way.
typedef struct {
    int64_t rises, repeats, falls;
} Steps;

static inline void steps_add(Steps *steps, double step) {
    *steps = (Steps){steps->rises + (step > 0), steps->repeats + (step == 0), steps->falls + (step < 0)};
}

// Set the first fields of a zeroed one. It always needs timeline_free.
typedef struct {
    const char *path;
    const char *time_name; // of the column; NULL where rows have no times
    bool has_dates, has_groups;

    int64_t rows, unusable;
    Moment *moments; // only kept with times or groups
    int64_t *records;
    Stretch *stretches;
    int64_t stretch_count;
} TimelineBuilder;

bool timeline_add(TimelineBuilder *builder, Moment moment);

// The result lies in the builder. Notes say what was put in order, and where it breaks.
bool timeline_finish(TimelineBuilder *builder, Notes *notes, Timeline *timeline);

void timeline_free(TimelineBuilder *builder);
