// Stands in for the toolkit's header of this name when a host compiler builds kernels for the simulator.
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
#include "cudasim_device.cuh"
#endif
