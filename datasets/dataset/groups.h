// `data.group`: splits that keep the rows of a group together.
#pragma once

#include "core/data/source.h"

// The members are dealt into `parts`, and the one numbered `taken`, from 0, is split off. Of two parts it
// gets about `share` of them, and more than two get equal shares.
typedef struct {
    int parts, taken;
    double share;
    bool from_end; // of two parts, the taken one gets the groups whose last rows come last
    uint64_t key;
} GroupDraw;

// Moves the taken part to `part`. Every part gets a group, and a split with too few is refused.
bool groups_split_off(Pool *pool, Split *split, GroupDraw draw, Split *part);
