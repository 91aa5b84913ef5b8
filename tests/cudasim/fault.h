// Turns the segmentation faults that the simulator provokes into messages.
#pragma once

#include "tests/cudasim/base.h"

// Cheap to repeat, which is needed because test frameworks replace handlers as they go.
void fault_install_handler(void);

// Names the work that this thread now does as the device, or with NULL makes it the host again.
void fault_blame(const char *work);

// Set in a host address, these bits make one that no process can reach.
#define UNREACHABLE_BITS ((uintptr_t)0xffff8 << 44)
