// Several answers to a sample made into one. For classes and labels, the mean is of the probabilities and not
// of the logits: where one network is sure and wrong, the others then still count.
#pragma once

#include "core/layers/model.h"

// Has an `ensemble` whose result is `*output` average its members' probabilities. Any other output stays.
bool average_members(Graph *graph, Tensor **output);

// Makes the model the mean of several copies of itself, each with its own weights.
bool average_copies(Model *model, const WantedOutput *wanted, int copies);
