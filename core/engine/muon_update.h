// Which parameters Muon trains, and the ops for one of them.
#pragma once

#include "core/engine/update_setting.h"

// For each parameter, whether it is a matrix or a bank of filters that is only multiplied by, and has another
// between it and the outputs. That leaves out embeddings and each output's last layer.
bool *find_hidden_matrices(Pool *pool, const Model *model);

// `factor`, from add_gradient_factor, may be NULL.
bool add_muon_update(Graph *graph, const UpdateSetting *setting, const Parameter *parameter, Tensor *factor);
