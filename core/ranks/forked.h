// Ranks on one machine that need no launcher and no MPI. The process that the user started stays rank 0, so
// it keeps its terminal, its signals and its exit status.
#pragma once

#include "core/ranks/transport.h"

// Returns in each of `count` processes. Call it before any thread or device has been started.
Transport *fork_ranks(int count);
