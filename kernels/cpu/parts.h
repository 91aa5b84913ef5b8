// Runs the parts of a pass side by side, each from start to end on whichever thread is free.
#pragma once

#include "core/graph/backend.h"

bool parts_run(const PartList *parts, const Memory *memory, int threads);
