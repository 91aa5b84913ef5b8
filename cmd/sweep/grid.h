// The trials that a sweep's arguments ask for.
#pragma once

#include "cmd/command.h"

enum { MOST_TRIALS = 10000 };

typedef struct {
    const char *key;
    const char **values;
    int count;
    bool varies;        // it has several values, or a range
    const char **drawn; // under --random, its value in each setting; NULL for an axis that is crossed
} GridAxis;

// One axis for each override, in their order. Of those that are crossed the last changes fastest, and those
// that are drawn change together, and slowest.
typedef struct {
    GridAxis *axes;
    int axis_count, trials;
} Grid;

// `random` is the value of --random, or NULL.
bool grid_read(const Invocation *invocation, const char *random, Grid *grid);

// The last axis with this key, or NULL.
const GridAxis *grid_axis(const Grid *grid, const char *key);

// Whether trials repeat a setting with other seeds.
bool grid_has_seeds(const Grid *grid);

// A trial's KEY=VALUE arguments, one for each axis, with room for one more.
const char **grid_overrides(Pool *pool, const Grid *grid, int trial);

// A trial's typed values, by key, for the axes that vary; where none does, for all.
json_t *grid_settings(Pool *pool, const Grid *grid, int trial);
