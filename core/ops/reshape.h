#pragma once

#include "core/ops/op.h"

// The same memory under another shape. Attributes: the new Shape, whose batch axis is ignored. One other axis
// may be -1, for what the rest leave.
extern const OpType reshape_op;

// [N, rows, columns] to [N, columns, rows].
extern const OpType transpose_op;
