// Streams and events: the way in for all work.
#pragma once

#include "tests/cudasim/schedule.h"

// A place in a stream's order, or in the order of a capture.
typedef struct {
    Clock clock;
    uint64_t capture; // its number, or 0
} Position;

struct CUstream_st {
    Object object;
    int queue;
    Clock clock;
    Position captured; // meaningful while that capture lasts
};

struct CUevent_st {
    Object object;
    bool timed, recorded;
    Position position;
};

// A violation unless the program created the stream and has not destroyed it.
void stream_check(cudaStream_t stream);

// Queues or captures the work, and takes the caller's reference either way.
cudaError_t stream_submit(cudaStream_t stream, Work *work);
