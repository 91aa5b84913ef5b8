// Tunes a planned engine. Rank 0 holds the trials, also for the passes that only other ranks have.
#pragma once

#include "core/engine/engine.h"

// Plans the jobs again through the tuner, if the engine `tunes` and its device has anything to choose. The
// second job may be NULL. `earlier` is NULL, or on rank 0 the verdicts of the run that is being resumed.
//
// All ranks call it together, with plans that fit. Where the tuned ones would not, those stay.
bool engine_tune(Engine *engine, LoaderJob *first, LoaderJob *second, const char *earlier);
