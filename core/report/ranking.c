#include "core/report/ranking.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool ranking_measure(Pool *pool, const json_t *rows, const char *monitor, bool losses_differ,
                     Measure *deciding) {
    Measures measures;
    *deciding = (Measure){0};
    if (!measures_list(pool, rows, &measures))
        return false;
    if (losses_differ && strcasecmp(monitor, usual_measures[MEASURE_LOSS].key.text) == 0)
        for (size_t i = 0; !*deciding->key.text && i < json_array_size(rows); i++)
            *deciding = measure_leading(json_array_get(rows, i));
    for (int i = MEASURE_LOSS; !*deciding->key.text && i < measures.count; i++)
        if (strcasecmp(monitor, measures.items[i].key.text) == 0)
            *deciding = measures.items[i];
    if (!any_trial_has(rows, deciding->key.text))
        *deciding = (Measure){0};
    return true;
}

double ranking_value(const json_t *row, const Measure *measure) {
    return trial_fault(row) ? NAN : json_real_at(row, measure->key.text);
}

typedef struct {
    int64_t seeds; // -1 without a value
    double merit;
    int index;
} Standing;

static int best_first(const void *a, const void *b) {
    const Standing *left = a, *right = b;
    if (left->seeds != right->seeds)
        return left->seeds > right->seeds ? -1 : 1;
    return left->merit > right->merit ? -1 : left->merit < right->merit ? 1 : left->index - right->index;
}

int *ranking_order(Pool *pool, const json_t *rows, const Measure *measure) {
    const int count = (int)json_array_size(rows);
    Standing *standings = POOL_NEW(pool, Standing, count + 1);
    int *order = standings ? POOL_NEW(pool, int, count + 1) : NULL;
    if (!order)
        return NULL;
    for (int i = 0; i < count; i++) {
        const json_t *row = json_array_get(rows, (size_t)i);
        const double value = ranking_value(row, measure);
        standings[i] =
            (Standing){isnan(value) ? -1 : json_integer_at(row, "seeds"), measure->rises ? value : -value, i};
    }
    qsort(standings, (size_t)count, sizeof *standings, best_first);
    for (int i = 0; i < count; i++)
        order[i] = standings[i].index;
    return order;
}

bool ranking_scores(Pool *pool, const json_t *rows, const char *deciding, bool all, Measures *scores) {
    Measures measures;
    *scores = (Measures){0};
    if (!measures_list(pool, rows, &measures))
        return false;
    for (int others = 0; others < 2; others++)
        for (const Measure *measure = measures.items + MEASURE_LOSS;
             measure < measures.items + measures.count; measure++) {
            const bool decides = strcmp(measure->key.text, deciding) == 0;
            if ((others ? !decides && (all || measure->is_drawn) : decides) &&
                any_trial_has(rows, measure->key.text) &&
                !POOL_APPEND(pool, scores->items, scores->count, *measure))
                return false;
        }
    return true;
}
