// For inference, a batch norm after a convolution or dense layer is only a change of that one's weights.
#pragma once

#include "core/engine/engine.h"

// Rewrites the model and its loaded weights, before any pass is planned. Neither can be saved afterwards.
bool fold_norms(Engine *engine);
