// `init: whiten`: a first convolution whose outputs are the uncorrelated components of the data's patches.
#pragma once

#include "core/engine/engine.h"

// If the model's first parameter asks for it, its filters become the principal directions, largest first,
// each scaled to give unit variance; then the same again negated, so that an activation after them loses
// nothing.
bool whiten_if_asked(Engine *engine, const Split *train, uint64_t seed);
