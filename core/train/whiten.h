// `init: whiten`: a first convolution whose outputs are the uncorrelated components of the data's patches.
#pragma once

#include "core/layers/model.h"
#include "core/train/dataset.h"

// weights[filters, H, W, C] = the principal directions, largest first, each scaled to give unit variance;
// then the same again negated, so that an activation after them loses nothing.
bool whitening_weights(const Dataset *dataset, Shape shape, uint64_t seed, float *weights);
