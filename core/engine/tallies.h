// The outputs of an evaluation, from the device to the heads' tallies.
#pragma once

#include "core/engine/pass.h"
#include "core/ranks/ranks.h"

// It always needs tallies_free, also when zeroed.
typedef struct {
    Pool pool;
    HeadTally heads[MOST_OUTPUTS];
    bool is_finished; // so the next pass starts again
} Tallies;

bool tallies_open(Tallies *tallies, const Heads *heads);

// Waits for the pass, if any head is tallied.
bool tallies_add(Tallies *tallies, const Heads *heads, Backend *backend, const Pass *pass,
                 const Memory *memory);

// Gives every rank the tallies of all.
bool tallies_finish(Tallies *tallies, const Heads *heads, Ranks *ranks);

void tallies_free(Tallies *tallies);
