// What a detector finds while it is evaluated, from the device to the average precision of each class.
#pragma once

#include "core/engine/pass.h"
#include "core/ranks/ranks.h"

// Waits for a pass that has detections, and adds them. `first_photo` is its place in the evaluation.
bool detections_tally(BoxTally *tally, Backend *backend, const Pass *pass, const Memory *memory,
                      int64_t first_photo);

// Of all ranks' tallies together, which it empties.
bool detections_score(BoxTally *tally, Ranks *ranks, ClassPrecision *precisions);
