// Finds classes, categories and columns by name, however another program has respelled them: TRUE for
// true, or 1,0 for 1. An exact match always wins.
#pragma once

#include "core/base/dictionary.h"
#include "core/data/source.h"

typedef struct {
    int32_t characters[LONGEST_NAME + 1];
} ComposedName;

// In Unicode's form NFC, so that an accent is the same whether or not it was saved apart from its letter, as
// macOS does. The result is in `room`, or else the name itself.
Key name_composed(Key name, ComposedName *room);

// Set `pool` in a zeroed one.
typedef struct {
    Pool *pool;
    Names list;
    Dictionary spellings; // each name as it is, composed and folded, behind a letter that says which
    int *places;          // in the list, by spelling; -1 where several names share one
    bool has_noted;
} NameIndex;

// Adds a name, which must outlive the index, to the end of the list.
bool name_index_add(NameIndex *index, const char *name);
bool name_index_add_all(NameIndex *index, const Names *names);

// The name's place in the list, or -1.
int name_index_find(const NameIndex *index, const char *name);

// As name_index_find, for a class or a category from `path`. A note, once for the index, says where it is
// taken for another spelling of its number, since 3.10 may not be the code 3.1.
int name_index_match(NameIndex *index, const char *name, const char *path);

// Adds the name unless it is there already.
bool name_index_merge(NameIndex *index, const char *name);

// Each once, in their order. Where all are whole numbers, 1 and 1.0 count as the first; any other codes stay
// apart.
bool names_distinct(Pool *pool, const Names *names, Names *distinct);

// The same without the empty name, sorted by name or, where all are numbers, by value.
bool names_sorted(Pool *pool, const Names *names, Names *sorted);

// "0", "1", ... for classes that have no names.
bool names_numbered(Pool *pool, int count, Names *names);

bool names_equal(const Names *a, const Names *b);
