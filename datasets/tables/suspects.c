#include "datasets/tables/suspects.h"

#include <math.h>
#include <stdlib.h>

#include "core/base/notice.h"

enum { FEWEST_ROWS = 50, MOST_ROWS = 1000, MOST_VALUES = 1 << 20 };

typedef struct {
    float target, input;
} Pair;

// Rows at even distances through the table.
typedef struct {
    const PreparedTable *table;
    float *records;
    int64_t count, apart;
    Pair *pairs;
} Sample;

static float value_at(const Sample *sample, int64_t row, int column) {
    return sample->records[row * sample->table->slots + sample->table->slot_of[column]];
}

static bool counts_rows(const Sample *sample, int column) {
    for (int64_t row = 1; row < sample->count; row++)
        if (value_at(sample, row, column) - value_at(sample, row - 1, column) != (float)sample->apart)
            return false;
    return true;
}

static int by_target(const void *a, const void *b) {
    const Pair *x = a, *y = b;
    return x->target != y->target ? (x->target > y->target ? 1 : -1)
                                  : (x->input > y->input) - (x->input < y->input);
}

// Whether equal targets have equal inputs and, where `is_ordered`, the inputs keep one direction as they
// rise.
static bool inputs_follow_targets(Pair *pairs, int64_t count, bool is_ordered) {
    int64_t rises = 0, falls = 0, changes = 0;
    qsort(pairs, (size_t)count, sizeof *pairs, by_target);
    for (const Pair *pair = pairs + 1; pair < pairs + count; pair++) {
        if (pair->target == pair[-1].target && pair->input != pair[-1].input)
            return false;
        changes += pair->target != pair[-1].target;
        rises += pair->input > pair[-1].input;
        falls += pair->input < pair[-1].input;
    }
    return changes > 0 &&
           (is_ordered ? !(rises && falls) && 2 * (rises + falls) > changes : 4 * changes < count);
}

// A class and its copy each tell the other. A number's copy may have another scale.
static bool is_copy_of_target(const Sample *sample, int target, int input) {
    const Column *columns = sample->table->columns.columns;
    const bool is_ordered = !columns[target].categories.count && columns[input].role == COLUMN_NUMBER;
    Pair *pairs = sample->pairs;
    int64_t count = 0;
    for (int64_t row = 0; row < sample->count; row++) {
        pairs[count] = (Pair){value_at(sample, row, target), value_at(sample, row, input)};
        count += !isnan(pairs[count].target) && !isnan(pairs[count].input);
    }
    if (2 * count < sample->count || !inputs_follow_targets(pairs, count, is_ordered))
        return false;
    for (int64_t i = 0; i < count; i++)
        pairs[i] = (Pair){pairs[i].input, pairs[i].target};
    return is_ordered || inputs_follow_targets(pairs, count, false);
}

static void note_column(const Sample *sample, int input, const int *targets, int target_count,
                        const char *path) {
    const Column *columns = sample->table->columns.columns;
    for (int i = 0; i < target_count; i++)
        if (is_copy_of_target(sample, targets[i], input)) {
            note("%s: the column '%.100s' gives the target '%.100s' away; unless new rows will have it too, "
                 "list it in data.ignore",
                 path, columns[input].name, columns[targets[i]].name);
            return;
        }
    if (columns[input].role == COLUMN_NUMBER && counts_rows(sample, input))
        note("%s: the column '%.100s' counts the rows; if it is only their number, make it data.id", path,
             columns[input].name);
}

bool note_suspects(const PreparedTable *table, const char *path) {
    const Columns *columns = &table->columns;
    int targets[MOST_TARGETS], target_count = 0, features = 0;
    for (int i = 0; i < columns->count; i++) {
        features += column_is_input(columns->columns[i].role);
        if (columns->columns[i].role == COLUMN_TARGET && target_count < MOST_TARGETS)
            targets[target_count++] = i;
    }
    Sample sample = {.table = table,
                     .count = min64(min64(table->rows, MOST_ROWS), MOST_VALUES / table->slots)};
    if (sample.count < FEWEST_ROWS || features < 2)
        return true;
    Pool pool = {0};
    sample.apart = table->rows / sample.count;
    sample.records = POOL_NEW(&pool, float, sample.count * table->slots);
    sample.pairs = POOL_NEW(&pool, Pair, sample.count);
    bool ok = sample.records && sample.pairs;
    for (int64_t row = 0; ok && row < sample.count; row++)
        ok = prepared_table_read(table, (Range){row * sample.apart, row * sample.apart + 1},
                                 sample.records + row * table->slots);
    for (int i = 0; ok && i < columns->count; i++)
        if (column_is_feature(columns->columns[i].role))
            note_column(&sample, i, targets, target_count, path);
    pool_free(&pool);
    return ok;
}
