// From a config's lists of layers to a Model.
#pragma once

#include "core/layers/model.h"
#include "core/layers/model_config.h"

// Adds the layers to `model->graph`.
bool model_build(Model *model, const ModelConfig *config, const WantedOutput *outputs, int output_count);
