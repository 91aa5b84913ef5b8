// Moves a flat average towards the values, in place, by StepValues.average_rate.
#pragma once

#include "core/ops/op.h"

enum { AVERAGE_KEPT, AVERAGE_VALUES };

extern const OpType average_op;
