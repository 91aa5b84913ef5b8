// A replay buffer: the newest samples, in memory. As a Source, it numbers them from the newest back.
#pragma once

#include "core/data/source.h"

typedef struct {
    Source source;
    char *fields[MOST_FIELDS]; // each a ring of `capacity` samples
    int64_t capacity, newest;  // the place of record 0
} Replay;

// `replay->source` has its name and schema.
bool replay_open(Pool *pool, Replay *replay, int64_t capacity);

// Adds a split's members, of which the last counts as the newest. With `are_older` they go behind those that
// are there, as far as there is room, and otherwise they push the oldest out. A failure changes nothing.
bool replay_add(Replay *replay, const Split *samples, bool are_older);
