// Seeded, stratified subsets. They cost a bit for each record and a few numbers for each class.
#pragma once

#include "core/train/dataset.h"

bool split_whole(Pool *pool, const Source *source, Split *split);

// Keeps `count` members.
bool split_keep(Split *split, int64_t count, uint64_t key);

// Moves `count` members to `part`, leaving every class a member where it can.
bool split_off(Pool *pool, Split *split, int64_t count, uint64_t key, Split *part);

bool split_off_last(Pool *pool, Split *split, int64_t count, Split *part);
