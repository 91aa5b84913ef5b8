// Test-time augmentation: the model answers for several views of each image, and the answers are averaged.
#pragma once

#include "core/engine/network.h"
#include "core/ops/input.h"

int test_view_count(const Network *network);

// From 0 on: the image, its mirror, and both moved a pixel one way and then the other.
View test_view(const Network *network, int view);

// Adds a view's `outputs` to the `sums`, which view 0 starts. Both have a tensor for each head.
bool test_views_add(const Network *network, Graph *graph, int view, Tensor *const *outputs, Tensor **sums);

// Turns the sums of all views into outputs that the losses take as they would the model's own.
bool test_views_average(const Network *network, Graph *graph, Tensor **sums);
