#include "core/heads/ranking.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/array.h"

enum { LABEL_SHIFT = 32, KEY_BITS = 44 };

// The different scores that are kept. There is room for twice as many, and as much again for sorting.
static int64_t most_kept(const Ranking *ranking) {
    enum { EXACT = 1 << 17, FOR_A_CLASS = 1 << 10 };
    return max64(EXACT, (int64_t)ranking->classes * FOR_A_CLASS);
}

// Every validation sorts, and for a small model qsort would take several times as long as the model does.
static void radix_sort(RankedCount *from, RankedCount *to, int64_t count) {
    enum { DIGIT_BITS = KEY_BITS / 4, DIGITS = 1 << DIGIT_BITS }; // an even number of rounds ends in `from`
    for (int shift = 0; shift < KEY_BITS; shift += DIGIT_BITS) {
        int32_t starts[DIGITS + 1] = {0};
        for (int64_t i = 0; i < count; i++)
            starts[(from[i].key >> shift) % DIGITS + 1]++;
        for (int digit = 0; digit < DIGITS; digit++)
            starts[digit + 1] += starts[digit];
        for (int64_t i = 0; i < count; i++)
            to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
        RankedCount *sorted = to;
        to = from;
        from = sorted;
    }
}

// The keys are in order, but for the last bit among those of one score.
static void join_equal(Ranking *ranking) {
    const uint64_t mask = ~((((uint64_t)1 << ranking->lost_bits) - 1) << 1);
    RankedCount *counts = ranking->counts;
    int64_t kept = 0;
    for (int64_t i = 0; i < ranking->count;) {
        const uint64_t score = counts[i].key & mask & ~(uint64_t)1;
        int64_t totals[2] = {0};
        for (; i < ranking->count && (counts[i].key & mask & ~(uint64_t)1) == score; i++)
            totals[counts[i].key & 1] += counts[i].count;
        for (uint64_t has_label = 0; has_label < 2; has_label++)
            if (totals[has_label])
                counts[kept++] = (RankedCount){score | has_label, totals[has_label]};
    }
    ranking->count = kept;
}

void ranking_sort(Ranking *ranking) {
    if (!ranking->count)
        return;
    radix_sort(ranking->counts, ranking->counts + ranking->capacity, ranking->count);
    for (join_equal(ranking); ranking->count > most_kept(ranking); join_equal(ranking))
        ranking->lost_bits++;
}

static bool make_room(Ranking *ranking) {
    enum { FIRST_CAPACITY = 1 << 10 };
    if (ranking->capacity == 2 * most_kept(ranking)) {
        ranking_sort(ranking);
        return true;
    }
    const int64_t capacity = clamp64(2 * ranking->capacity, FIRST_CAPACITY, 2 * most_kept(ranking));
    if (!ARRAY_RESIZE(ranking->counts, 2 * capacity))
        return false;
    ranking->capacity = capacity;
    return true;
}

bool ranking_merge(Ranking *ranking, const RankedCount *counts, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (ranking->count == ranking->capacity && !make_room(ranking))
            return false;
        ranking->counts[ranking->count++] = counts[i];
    }
    return true;
}

// A float that is not negative rises with its bits, and its sign makes way for the last bit of the key.
bool ranking_add(Ranking *ranking, int label, float odds, bool has_label) {
    uint32_t bits = 0;
    memcpy(&bits, &odds, sizeof bits);
    return ranking_merge(
        ranking, &(RankedCount){(uint64_t)label << LABEL_SHIFT | (uint32_t)(bits << 1) | has_label, 1}, 1);
}

void ranking_clear(Ranking *ranking) {
    ranking->count = ranking->lost_bits = 0;
}

void ranking_free(Ranking *ranking) {
    free(ranking->counts);
    *ranking = (Ranking){0};
}

static int64_t first_of_class(const Ranking *ranking, int label) {
    int64_t low = 0;
    for (int64_t high = ranking->count; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (ranking->counts[middle].key >> LABEL_SHIFT < (uint64_t)label)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Samples of equal score count as half in order, as in scikit-learn.
RankedClass ranking_of_class(const Ranking *ranking, int label) {
    const Range own = {first_of_class(ranking, label), first_of_class(ranking, label + 1)};
    double all[2] = {0}, passed[2] = {0}; // by whether they have the class
    for (int64_t i = own.begin; i < own.end; i++)
        all[ranking->counts[i].key & 1] += (double)ranking->counts[i].count;
    if (!all[0] || !all[1])
        return (RankedClass){NAN, NAN};
    RankedClass ranked = {.points = 1};
    for (int64_t i = own.end - 1; i >= own.begin;) {
        double tied[2] = {0};
        for (const uint64_t score = ranking->counts[i].key >> 1;
             i >= own.begin && ranking->counts[i].key >> 1 == score; i--)
            tied[ranking->counts[i].key & 1] = (double)ranking->counts[i].count;
        ranked.auc += tied[0] / all[0] * (passed[1] + tied[1] / 2) / all[1];
        passed[0] += tied[0];
        passed[1] += tied[1];
        const Threshold point = {passed[1] / all[1], passed[0] / all[0], passed[1] / (passed[0] + passed[1])};
        ranked.average_precision += tied[1] / all[1] * point.precision;
        if (i < own.begin || (point.recall + point.false_alarms) / 2 * CURVE_STEPS >= ranked.points)
            ranked.curve[ranked.points++] = point;
    }
    ranked.curve->precision = ranked.curve[1].precision;
    return ranked;
}
