// What the simulated runtime, driver and monitoring library must agree on.
#pragma once

#include <cuda_runtime_api.h>

#define PCI_BUS_FORMAT "0000:%02X:00.0"

enum { DRIVER_VERSION = CUDART_VERSION, FIRST_PCI_BUS = 0x1a };
