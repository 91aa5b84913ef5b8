#include "core/ops/activated_norm.h"

// It is made after autodiff, for the CPU alone, and is tested against the ops that it replaces.
const OpType activated_norm_backward_op = {.name = "activated_norm_backward", .in_place = true};
