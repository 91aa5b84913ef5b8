#include "datasets/tables/timeline.h"

#include <math.h>
#include <stdlib.h>

#include "core/base/array.h"
#include "core/base/number.h"
#include "core/base/random.h"

enum { DAY = 24 * 3600, RARE = 20 };

// Makes room for one more after `count`, doubling at each power of two.
static bool grow(void *array, int64_t count, size_t size) {
    return count & (count - 1) || array_resize(array, max64(2 * count, 1), size);
}

static bool add_place(TimelineBuilder *builder, int64_t place, int64_t group, bool breaks) {
    Stretch *last = builder->stretch_count ? &builder->stretches[builder->stretch_count - 1] : NULL;
    if (builder->stretch_count && !breaks && last->places.end == place && last->group == group) {
        last->places.end++;
        return true;
    }
    if (!grow((void *)&builder->stretches, builder->stretch_count, sizeof(Stretch)))
        return false;
    builder->stretches[builder->stretch_count++] = (Stretch){{place, place + 1}, group};
    return true;
}

bool timeline_add(TimelineBuilder *builder, Moment moment) {
    const int64_t row = builder->rows++;
    builder->unusable += !moment.is_usable;
    if (!builder->time_name && !builder->has_groups)
        return !moment.is_usable || add_place(builder, row, 0, false);
    if (!grow((void *)&builder->moments, row, sizeof moment))
        return false;
    builder->moments[row] = moment;
    return true;
}

typedef struct {
    const Moment *moments;
    enum { BY_TIME, BY_ROW, BY_ROW_BACKWARDS } key; // within a group
} Order;

static int compare_rows(const void *a, const void *b, void *context) {
    const Order *order = context;
    const int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    const Moment *x = &order->moments[first], *y = &order->moments[second];
    if (x->group != y->group)
        return x->group < y->group ? -1 : 1;
    if (order->key == BY_TIME && x->time != y->time)
        return x->time < y->time ? -1 : 1;
    return (first < second) == (order->key != BY_ROW_BACKWARDS) ? -1 : 1;
}

static bool sort_rows(TimelineBuilder *builder, Order order) {
    int64_t row = 1;
    while (row < builder->rows && compare_rows(&(int64_t){row - 1}, &row, &order) < 0)
        row++;
    free(builder->records);
    builder->records = row < builder->rows ? malloc((size_t)builder->rows * sizeof(int64_t)) : NULL;
    if (!builder->records)
        return row >= builder->rows || fail("out of memory");
    for (row = 0; row < builder->rows; row++)
        builder->records[row] = row;
    qsort_r(builder->records, (size_t)builder->rows, sizeof(int64_t), compare_rows, &order);
    return true;
}

static const Moment *moment_at(const TimelineBuilder *builder, int64_t place) {
    return &builder->moments[builder->records ? builder->records[place] : place];
}

// From the place before to this one; NaN unless both are usable rows of one group.
static double step_at(const TimelineBuilder *builder, int64_t place) {
    const Moment *own = moment_at(builder, place), *before = place ? moment_at(builder, place - 1) : NULL;
    return before && before->group == own->group && before->is_usable && own->is_usable
               ? own->time - before->time
               : NAN;
}

static Steps count_steps(const TimelineBuilder *builder) {
    Steps steps = {0};
    for (int64_t place = 1; place < builder->rows; place++)
        steps_add(&steps, step_at(builder, place));
    return steps;
}

// Whether sorting has shuffled a few long runs of the file into each other.
static bool has_merged_runs(const TimelineBuilder *builder, Steps as_saved) {
    const int64_t turns = min64(as_saved.rises, as_saved.falls);
    int64_t jumps = 0;
    for (int64_t place = 1; builder->records && !builder->has_groups && place < builder->rows; place++)
        jumps +=
            step_at(builder, place) > 0 && llabs(builder->records[place] - builder->records[place - 1]) > 1;
    return turns && RARE * turns < builder->rows && jumps > 4 * turns;
}

static bool has_days_off(const TimelineBuilder *builder, double day) {
    unsigned weekdays = 0;
    for (int64_t row = 0; row < builder->rows; row++) {
        const double days = floor(builder->moments[row].time / day);
        weekdays |= (unsigned)builder->moments[row].is_usable << ((int)fmod(days, 7) + 7) % 7;
    }
    return __builtin_popcount(weekdays) < 7;
}

// Months differ, and so do working days, whose weekends and holidays are no gaps.
static bool find_longest_step(const TimelineBuilder *builder, Notes *notes, double *longest) {
    enum { MOST_STEPS = 4096 };
    const double slack = 1.5, long_weekend = 4.5;
    double steps[MOST_STEPS];
    int count = 0;
    for (int64_t i = 0, sampled = min64(MOST_STEPS, builder->rows); i < sampled; i++) {
        const double step =
            step_at(builder, sampled == builder->rows ? i : random_below(0, (uint64_t)i, builder->rows));
        if (step > 0)
            steps[count++] = step;
    }
    qsort(steps, (size_t)count, sizeof *steps, compare_doubles);
    const double usual = count ? steps[(count - 1) / 2] : 0, wide = count ? steps[count * 9 / 10] : 0;
    const bool has_working_days = (usual == DAY || usual == 1000.0 * DAY) && has_days_off(builder, usual);
    *longest = has_working_days ? long_weekend * usual : slack * wide;
    return has_working_days || wide <= slack * usual ||
           notes_add(notes,
                     "%s: the steps of '%.100s' are uneven, and many are %.3g times the usual one; windows "
                     "take the rows as they come, as data.time=none does",
                     builder->path, builder->time_name, wide / usual);
}

// `*shortest` and `*longest` get the steps that do not break a series.
static bool order_by_time(TimelineBuilder *builder, Notes *notes, double *shortest, double *longest) {
    if (!sort_rows(builder, (Order){builder->moments, BY_ROW}))
        return false;
    const Steps as_saved = count_steps(builder);
    if (!sort_rows(builder, (Order){builder->moments, BY_TIME}))
        return false;
    const int64_t repeats = count_steps(builder).repeats;
    const bool is_merged = has_merged_runs(builder, as_saved), has_repeats = RARE * repeats > builder->rows;
    if ((has_repeats || is_merged) &&
        !notes_add(
            notes,
            "%s: %s of '%.100s'. If the file has several series, windows may mix them unless data.group "
            "names the columns that tell them apart; data.time=none takes the rows as they are",
            builder->path,
            has_repeats ? format_short("%s rows repeat a time", format_count(repeats).text).text
                        : "parts of the file cover the same times",
            builder->time_name))
        return false;
    if (has_repeats || (is_merged && !builder->has_dates)) // a counter that starts again
        return sort_rows(
            builder, (Order){builder->moments, as_saved.falls > as_saved.rises ? BY_ROW_BACKWARDS : BY_ROW});
    *shortest = 0x1p-1022;
    return (!as_saved.falls || notes_add(notes, "%s: the rows were sorted by '%.100s', oldest first",
                                         builder->path, builder->time_name)) &&
           find_longest_step(builder, notes, longest);
}

bool timeline_finish(TimelineBuilder *builder, Notes *notes, Timeline *timeline) {
    double shortest = 0, longest = INFINITY;
    int64_t breaks = 0;
    bool ok =
        !builder->moments || (builder->time_name ? order_by_time(builder, notes, &shortest, &longest)
                                                 : sort_rows(builder, (Order){builder->moments, BY_ROW}));
    for (int64_t place = 0; ok && builder->moments && place < builder->rows; place++) {
        const Moment *moment = moment_at(builder, place);
        const double step = step_at(builder, place);
        breaks += step < shortest || step > longest;
        ok =
            !moment->is_usable || add_place(builder, place, moment->group, step < shortest || step > longest);
    }
    *timeline = (Timeline){builder->records, builder->stretches, builder->stretch_count};
    return ok &&
           (!breaks ||
            notes_add(notes,
                      "%s: '%.100s' has a gap or a repeat in %s place%s, which no window reaches across; "
                      "data.time=none would join them",
                      builder->path, builder->time_name, format_count(breaks).text, plural(breaks)));
}

void timeline_free(TimelineBuilder *builder) {
    free(builder->moments);
    free(builder->records);
    free(builder->stretches);
    *builder = (TimelineBuilder){0};
}
