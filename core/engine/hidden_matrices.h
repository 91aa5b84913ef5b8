// Which parameters Muon trains.
#pragma once

#include "core/layers/model.h"

// For each parameter, whether it is a matrix or a bank of filters that is only multiplied by, and has another
// between it and the outputs. That leaves out embeddings and each output's last layer.
bool *find_hidden_matrices(Pool *pool, const Model *model);
