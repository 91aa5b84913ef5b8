// The end of a model's build: finding the results that the losses want, and checking that none is left over.
#pragma once

#include "core/layers/model.h"

// `last` is the result of the last item in `list`, which is the config's `model`.
bool results_connect(Model *model, const WantedOutput *wanted, int count, Tensor *last, const Node *list);
