#pragma once

#include "core/ops/op.h"

// The same memory under another shape. Attributes: the new Shape, whose batch axis is ignored.
extern const OpType reshape_op;

// [N, rows, columns] to [N, columns, rows].
extern const OpType transpose_op;
