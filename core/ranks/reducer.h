// A thread that sums buckets of gradients over the ranks while the backward pass goes on.
#pragma once

#include "core/ranks/transport.h"

typedef struct Reducer Reducer;

Reducer *reducer_start(Transport *transport);
void reducer_stop(Reducer *reducer); // takes NULL too

bool reducer_add(Reducer *reducer, float *values, int64_t count);

// Until all that were added are summed. The transport is then free for other exchanges.
bool reducer_wait(Reducer *reducer);
