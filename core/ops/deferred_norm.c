#include "core/ops/deferred_norm.h"

// It is made after autodiff, for the CPU alone, and is tested against the op that it replaces.
const OpType deferred_norm_op = {
    .name = "deferred_norm",
    .rewrites = SLOT(NORM_RUNNING_MEAN) | SLOT(NORM_RUNNING_VARIANCE),
};
