// Runs an op's samples on backends and compares every tensor with the reference kernel's.
#pragma once

#include "core/graph/backend.h"

typedef struct {
    int cases, candidate_cases; // on the plain kernels, and with one of a device's candidates among them
    double worst_error;         // relative to the largest value in the tensor
} OpCheck;

// The backends must have the same precision. It fills one result for each. It fails at the first case that is
// off by more than the tolerance, changes an input that it should not, or writes outside its tensors and
// workspace.
bool op_check(const OpType *type, Backend *const *backends, int backend_count, OpCheck *results);
