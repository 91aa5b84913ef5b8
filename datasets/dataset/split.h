// Seeded, stratified subsets. They cost a bit for each record and a few numbers for each class.
#pragma once

#include "core/data/source.h"

// The place among the targets of the one whose classes are the strata, or -1.
int split_strata_target(const Split *split);

// It leaves the class maps as they are.
bool split_whole(Pool *pool, const Source *source, Split *split);

// A split of the same source, with no members.
bool split_empty(Pool *pool, const Split *like, Split *split);

// The members of both.
bool split_union(Pool *pool, const Split *first, const Split *second, Split *both);

// `to` may be NULL.
void split_move(Split *from, Split *to, int64_t record);

// Keeps `count` members.
bool split_keep(Split *split, int64_t count, uint64_t key);

// Moves `count` members to `part`, leaving every class a member where it can.
bool split_off(Pool *pool, Split *split, int64_t count, uint64_t key, Split *part);

bool split_off_last(Pool *pool, Split *split, int64_t count, Split *part);
