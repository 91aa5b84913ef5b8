// The knots of `column_embedding`, which lie at quantiles of the training data.
#pragma once

#include "core/engine/engine.h"

// Does nothing for a model without that layer.
bool knots_fit(Engine *engine, const Split *train);
