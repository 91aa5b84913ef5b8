// Sums a bucket of gradients over all ranks, in place. The sum may go on beside the ops that follow, which
// must leave the bucket alone until the `last` bucket's op, which ends when all are summed.
#pragma once

#include "core/ops/op.h"

typedef struct {
    bool last;
    bool is_empty; // this rank had no samples, so it adds zeros, whatever the bucket holds
    bool unpaired; // which program another rank meets this one with varies from step to step
} ReduceAttributes;

extern const OpType reduce_op;
