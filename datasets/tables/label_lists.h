// A column whose cells each list some labels, as in "joy,love". A table numbers each different cell like a
// class, so it is split only once.
#pragma once

#include "core/data/codec.h"

typedef struct {
    Names labels;
    int *places; // among the labels, of each list's in turn
    int *ends;   // in `places`, by list
} LabelLists;

typedef struct {
    const char *path, *separator;
    Names cells;
    Names fixed; // the labels, where the model or the config has them; otherwise they are the cells' own,
                 // sorted
    const char *owner; // of those
} LabelColumn;

bool label_lists_make(Pool *pool, const LabelColumn *column, LabelLists *lists);

// row[labels] = 1 for those in the list with this number and 0 for the others, or all NaN for NaN.
void label_lists_expand(const LabelLists *lists, float list, float *row);
