// A window that slides over a sequence [N, time, C] is one that slides over the image [N, 1, time, C].
#pragma once

#include "core/layers/layer.h"
#include "core/ops/window.h"

// Keeps only the W of a window from a layer's options, and refuses one that does not suit the sequence.
bool window_over_time(const Layer *layer, Window *window, const Tensor *sequence);

// Views, for any number of steps. Like layer_apply, they take NULL.
Tensor *sequence_as_image(Layer *layer, Tensor *sequence);
Tensor *image_as_sequence(Layer *layer, Tensor *image);
