// Finds classes, categories and columns by name, however another program has respelled them: TRUE for
// true, or 1,0 for 1. An exact match always wins.
#pragma once

#include "core/base/dictionary.h"
#include "core/train/dataset.h"

// Set `pool` in a zeroed one.
typedef struct {
    Pool *pool;
    Names list;
    Dictionary spellings; // each name as it is and folded, behind a letter that says which
    int *places;          // in the list, by spelling; -1 where several names share one
} NameIndex;

// Adds a name, which must outlive the index, to the end of the list.
bool name_index_add(NameIndex *index, const char *name);
bool name_index_add_all(NameIndex *index, const Names *names);

// The name's place in the list, or -1.
int name_index_find(const NameIndex *index, const char *name);

// Adds the name unless it is there already, or is the same number as one that is.
bool name_index_merge(NameIndex *index, const char *name);
