// Graphs that were captured from several streams. Their branches are rivals just as streams are, and run
// in a legal order that is far from the order of capture.
#pragma once

#include "tests/cudasim/schedule.h"

// Where a piece of work was captured.
typedef struct Place {
    int queue;
    Clock clock; // counts the piece itself
} Place;

// For a chain whose pieces have places. NULL if they share one stream; otherwise one block, for free().
Branches *branches_create(const Work *chain, int origin_queue);

// Stops early when `execute` returns false.
void branches_run(Branches *branches, bool (*execute)(const Work *work));
