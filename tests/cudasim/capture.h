// Stream capture and graphs. A thread may have one capture open; streams join it by waiting for its events.
#pragma once

#include "tests/cudasim/stream.h"

bool capture_is_active(void);
bool capture_includes(cudaStream_t stream);

// Spoils the open capture, if any, and returns the error.
cudaError_t capture_invalidate(cudaError_t error);

// For calls that a replay would miss, such as cudaMalloc. Only a relaxed capture allows them.
cudaError_t capture_forbid_unsafe_call(void);

cudaError_t capture_append(cudaStream_t stream, Work *work);

// Whether a living graph, executable or not, has work that matches.
bool graphs_hold(bool (*matches)(const Work *work, const void *what), const void *what);

// A wait in which the stream or the event belongs to a capture.
cudaError_t capture_wait(cudaStream_t stream, const Position *event);
