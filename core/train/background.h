// Validates snapshots of the weights on a thread and a device of its own, while training goes on.
#pragma once

#include "core/engine/engine.h"
#include "core/train/settings.h"

typedef struct {
    Engine *trained; // allocated; only ever read, and only by background_offer
    const Split *split;
    const Settings *settings;
    Backend *(*open_device)(const Settings *settings, const Engine *trained); // called on the new thread
} BackgroundJob;

typedef struct Background Background;

// Returns once the device is ready and all its memory is allocated.
Background *background_start(const BackgroundJob *job);
void background_stop(Background *background); // takes NULL too

const char *background_device(const Background *background);

// Takes a snapshot and starts on it, unless the last one is still in hand.
bool background_offer(Background *background, int64_t step);

// Until the snapshot in hand, if any, is finished.
void background_wait(Background *background);

// Hands over a result, if there is one, and otherwise leaves `*step` at 0. A failure there is only a note,
// and the end of such results. The totals last until the next offer.
void background_take(Background *background, int64_t *step, Totals *totals);
