// The trials that a sweep's arguments ask for.
#pragma once

#include "cmd/command.h"

enum { MOST_TRIALS = 10000 };

typedef struct {
    const char *key;
    const char **values;
    int count;
} GridAxis;

// One axis for each override, in their order. The last changes fastest.
typedef struct {
    GridAxis *axes;
    int axis_count, trials;
} Grid;

bool grid_read(const Invocation *invocation, Grid *grid);

// A trial's KEY=VALUE arguments, one for each axis.
const char **grid_overrides(Pool *pool, const Grid *grid, int trial);

// A trial's typed values, by key, for the axes that have several; where none has, for all.
json_t *grid_settings(Pool *pool, const Grid *grid, int trial);
