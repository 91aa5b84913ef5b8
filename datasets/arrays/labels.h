// The distinct labels of some arrays, numbered in the order of their first appearance.
#pragma once

#include "core/base/dictionary.h"
#include "core/data/source.h"
#include "datasets/arrays/stored_array.h"

enum { LONGEST_LABEL = 1024 };

// Set `pool` in a zeroed one.
typedef struct {
    Pool *pool;
    Names classes;
    Dictionary stored; // each label's bytes
} Labels;

// Numbers the labels of these records, adding those that are new. Fractions are refused, and a label that
// is not finite has the empty name.
bool labels_learn(Labels *labels, const StoredArray *array, Range records, int32_t *numbers);

// The same for labels that must be known already. Safe to call from several threads at once.
bool labels_look_up(const Labels *labels, const StoredArray *array, Range records, int32_t *numbers);
