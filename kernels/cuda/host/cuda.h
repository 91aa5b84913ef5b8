// NVIDIA GPUs, as the program sees them. This folder needs no CUDA toolkit.
#pragma once

#include "core/graph/backend.h"

// Asks the driver. With none it takes microseconds, and for a count of 0 the error says what is missing.
int cuda_device_count(void);

// If not, the error says why.
bool cuda_is_present(int gpu);

// Loads the plug-in if need be. A thread should have one GPU open at a time. It starts in FP32.
Backend *cuda_open(int gpu);
