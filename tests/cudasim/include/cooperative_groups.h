// Stands in for the toolkit's header of this name, as far as the barrier of a whole grid.
#pragma once

#include "cudasim_kernel.h"

namespace cooperative_groups {

struct grid_group {
    void sync(const char *file = __builtin_FILE(), int line = __builtin_LINE()) const {
        cudasim_grid_barrier(file, line);
    }
};

inline grid_group this_grid() {
    return {};
}

} // namespace cooperative_groups
