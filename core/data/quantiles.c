#include "core/data/quantiles.h"

#include <math.h>
#include <stdlib.h>

#include "core/base/random.h"

enum { MOST_ROWS = 1 << 14, FEWEST_ROWS = 1 << 8, MOST_VALUES = 1 << 20, MOST_BYTES_READ = 64 << 20 };

// One of part `index`, when `total` things are dealt into `parts`. A fixed place in each could fall in step
// with the data.
static int64_t pick(int64_t total, int64_t parts, int64_t index, uint64_t key) {
    const Range part = even_share(total, parts, index);
    return part.begin + random_below(key, (uint64_t)index, part.end - part.begin);
}

static void add_place(const Field *field, const void *record, int64_t place, SortedColumn *columns) {
    for (int64_t c = 0; c < field_width(field); c++) {
        const float value = field_value(field, record, field_index(field, place, c));
        columns[c].values[columns[c].count] = value;
        columns[c].count += !isnan(value);
    }
}

static int by_value(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

SortedColumn *sort_columns(Pool *pool, const Split *split, int field) {
    const Field *own = &split->source->schema.fields[field];
    const int64_t width = field_width(own), places = shape_count(own->shape) / width,
                  rows = clamp64(MOST_VALUES / width, FEWEST_ROWS, MOST_ROWS),
                  records = clamp64(MOST_BYTES_READ / field_bytes(own), 1, min64(rows, split->count)),
                  places_each = min64(places, rows / records);
    SortedColumn *columns = POOL_NEW(pool, SortedColumn, width);
    float *values = POOL_NEW(pool, float, (width * records * places_each));
    void *to[MOST_FIELDS] = {0};
    if (!columns || !values || !(to[field] = POOL_NEW(pool, char, field_bytes(own))))
        return NULL;
    for (int64_t c = 0; c < width; c++)
        columns[c].values = values + c * records * places_each;
    for (int64_t taken = 0, record = -1, member = -1; taken < records; taken++) {
        for (const int64_t wanted = pick(split->count, records, taken, 0); member < wanted;)
            member += split_has(split, ++record);
        if (!split->source->read(split->source, (Range){record, record + 1}, to))
            return NULL;
        for (int64_t i = 0; i < places_each; i++)
            add_place(own, to[field], pick(places, places_each, i, (uint64_t)record), columns);
    }
    for (int64_t c = 0; c < width; c++)
        qsort(columns[c].values, (size_t)columns[c].count, sizeof *values, by_value);
    return columns;
}

double column_quantile(SortedColumn column, double share) {
    const double place = share * (double)(column.count - 1);
    const int64_t below = (int64_t)place, above = min64(below + 1, column.count - 1);
    return column.values[below] +
           (place - (double)below) * ((double)column.values[above] - column.values[below]);
}

// How many values from `first` on equal it.
static int64_t run_at(SortedColumn column, int64_t first) {
    int64_t end = first + 1;
    while (end < column.count && column.values[end] == column.values[first])
        end++;
    return end - first;
}

// Of all the values, where equal ones weigh at most `cap` together.
static double capped_weight(SortedColumn column, double cap) {
    double total = 0;
    for (int64_t first = 0, run = 0; first < column.count; first += run) {
        run = run_at(column, first);
        total += fmin((double)run, cap);
    }
    return total;
}

// The cap is lowered until it is the weight between two knots, so that no two fall on one value.
int column_knots(SortedColumn column, int count, float *knots) {
    enum { ROUNDS = 20 };
    double cap = (double)column.count, passed = 0;
    for (int round = 0; round < ROUNDS; round++)
        cap = fmax(1, capped_weight(column, cap) / count);
    const double spacing = capped_weight(column, cap) / (count - 1);
    int found = 0;
    for (int64_t first = 0, run = 0; first < column.count && found < count - 1; first += run) {
        run = run_at(column, first);
        passed += fmin((double)run, cap);
        if (passed > found * spacing)
            knots[found++] = column.values[first];
    }
    if (found && knots[found - 1] < column.values[column.count - 1])
        knots[found++] = column.values[column.count - 1];
    return found;
}
