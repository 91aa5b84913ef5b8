// y = x[N, members or 1, width] * factors[members, width], for the members of an ensemble.
//
// While training, each sample goes through one member, so y is [N, 1, width] and costs no more than a single
// network. Otherwise it goes through them all.
#pragma once

#include "core/ops/op.h"

enum { MEMBER_X, MEMBER_FACTORS };

// The backward op has dy in the place of x, which comes after the factors.
enum { MEMBER_BACKWARD_X = 2 };

extern const OpType member_scale_op, member_scale_backward_op;

// That of a pass's first sample. The next samples take the next members in turn, and each step starts
// elsewhere, so that even a batch smaller than the ensemble reaches them all.
EVERYWHERE int first_member(const StepValues *step, int members) {
    return (int)(((step->random_key >> 32) + (uint64_t)step->first_sample) % (uint64_t)members);
}
