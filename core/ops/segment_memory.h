// Transformer-XL's memory: y[N, memory + time, width] is x[N, time, width] behind the last `memory` steps of
// its stream's earlier windows. Zeros stand first where the stream has had fewer. Only x gets a gradient.
#pragma once

#include "core/ops/op.h"

typedef struct {
    int memory;
} SegmentMemoryAttributes;

enum {
    SEGMENT_X,
    SEGMENT_LENGTHS = 3, // I32 [N]; optional. Padding is not remembered
    SEGMENT_CARRIED, // F32 [streams, memory * width + 1]: a stream's steps, and how many are real; rewritten
};
enum { SEGMENT_Y, SEGMENT_HELD }; // held is I32 [N]: the real steps before x

// The backward op's one input is dy.
extern const OpType segment_memory_op, segment_memory_backward_op;

typedef struct {
    int samples, memory, time, width;
} SegmentShape;

// Of the forward op or the backward one.
static inline SegmentShape segment_shape(const Op *op) {
    const int *dims = (op->in[SEGMENT_CARRIED] ? op->in[SEGMENT_X] : op->out[SEGMENT_X])->shape.dims;
    SegmentShape shape = {dims[0], ((const SegmentMemoryAttributes *)op->attributes)->memory, dims[1],
                          dims[2]};
    return shape;
}

// Where a sample's stream begins in the carried state.
EVERYWHERE int64_t segment_stream(SegmentShape shape, const StepValues *step, int64_t sample) {
    return (step->first_sample + sample) * ((int64_t)shape.memory * shape.width + 1);
}

// The carried count comes from a checkpoint, so it is not trusted with an index.
EVERYWHERE int32_t segment_held(SegmentShape shape, const StepValues *step, float count) {
    return !step->continues || !(count > 0) ? 0 : count < (float)shape.memory ? (int32_t)count : shape.memory;
}
