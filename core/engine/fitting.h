// Chooses the largest passes that fit in memory, by planning them rather than by running out.
#pragma once

#include "core/engine/engine.h"

// Plans the engine for the jobs, the second of which may be NULL, and lowers their micro-batches until it
// fits or can go no lower. `preferred`, unless it is 0, is tried first. Every rank ends with the same.
bool fit_passes(Engine *engine, LoaderJob *first, LoaderJob *second, int preferred);

// Plans them as they are.
bool plan_passes(Engine *engine, LoaderJob *first, LoaderJob *second);

// For `recompute: auto`, after the jobs are planned: where they do not fit, plans them with the least
// recomputation that does, or else with the most that is worth trying. All ranks call it, and get the same.
bool fit_recomputation(Engine *engine, LoaderJob *first, LoaderJob *second);
