// A batch norm that leaves its last pass to the ops that read its result, which is then never stored. It has
// the slots of batch_norm, but out[0] is a map, [MAP_ROWS, C], that those ops apply to x as they load it:
//
//     y = max(floor, x * factor + offset)
//
// The floor is 0 where the op's activation is ReLU, and otherwise minus infinity.
#pragma once

#include "core/ops/batch_norm.h"

enum { MAP_FACTOR, MAP_OFFSET, MAP_FLOOR, MAP_ROWS };

// A further input of a convolution or pooling, and of their backward ops. With it, their x and their gate are
// the norm's x.
enum { MAP_OF_X = TOTALS_PARTNER - 1 };

extern const OpType deferred_norm_op;
