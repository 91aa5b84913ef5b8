// When a training pass is better cut into parts, one for each thread, than run op by op on all threads.
//
// Parts need no barrier until the update, and keep their activations in one core's cache. But each has
// gradients of its own, which must be added up.
#pragma once

#include "core/engine/engine.h"

// 1 where it is not.
int count_parts(const Engine *engine, const LoaderJob *job, PassKind kind);

LoadingMode choose_loading(const Engine *engine, const LoaderJob *job);
