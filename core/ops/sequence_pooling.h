// y[N, C] from the steps of x[N, time, C] that are not padding.
#pragma once

#include "core/ops/op.h"

// The op's attributes.
typedef enum { SEQUENCE_MAX, SEQUENCE_AVERAGE, SEQUENCE_FIRST, SEQUENCE_LAST } SequencePooling;

// The lengths are I32 [N], and optional. While training, a max also writes which step won (the first of
// equals), so that x need not be kept.
enum { SEQUENCE_X, SEQUENCE_LENGTHS };
enum { SEQUENCE_Y, SEQUENCE_WINNERS };
enum { SEQUENCE_BACKWARD_DY, SEQUENCE_BACKWARD_LENGTHS, SEQUENCE_BACKWARD_WINNERS };

extern const OpType sequence_pooling_op, sequence_pooling_backward_op;

// The steps of a sample that the result comes from.
EVERYWHERE Range pooled_steps(SequencePooling kind, const int32_t *lengths, int64_t sample, int64_t time) {
    int64_t length = lengths ? lengths[sample] : time;
    return (Range){kind == SEQUENCE_LAST ? length - 1 : 0, kind == SEQUENCE_FIRST ? 1 : length};
}
