// Tensor cores need each side of a product to be a multiple of 8, which ten classes and 50,257 words are not.
#pragma once

#include "core/graph/graph.h"

// Where a dense op gives logits that only a cross-entropy reads, this widens them, with the rows of zeros
// that lie after its weight and its bias. The loss skips the new columns, so those rows get no gradient and
// stay zeros. It comes after autodiff, which must see a tied weight as one tensor.
bool graph_pad_logits(Graph *graph, Tensor *logits);
