// Brings the results of a pass to the host. These wait for the device.
#pragma once

#include "core/graph/backend.h"

// Some of a float tensor's values, whichever type it has.
bool read_floats(Backend *backend, const Memory *memory, const Tensor *tensor, Range values, float *floats);

// Some of a tensor's samples, in the pool: as floats, or as they are where they are I32.
void *read_samples(Pool *pool, Backend *backend, const Memory *memory, const Tensor *tensor, Range samples);
