// A pretrained model to start from: its weights, and the normalisation that they were trained with.
#pragma once

#include "datasets/hub/model_files.h"

// One safetensors file, or the shards that its index lists. None where that would need a download that is not
// allowed.
bool pretrained_weights(ModelFiles *files, Names *paths);

// Makes `schema` one input, with only its channels and their statistics, unless the model has none.
bool pretrained_normalisation(ModelFiles *files, Schema *schema);
