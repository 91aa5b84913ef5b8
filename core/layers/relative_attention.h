// The attention layer's `position: relative` and `memory`, which make it Transformer-XL's.
#pragma once

#include "core/layers/layer.h"
#include "core/ops/relative_attention.h"

enum { LONGEST_MEMORY = 1 << 20 }; // steps; they are counted in a float

// All of the layer but its output projection.
Tensor *relative_attention_build(Layer *layer, AttentionAttributes attributes, int memory, Tensor *x);
