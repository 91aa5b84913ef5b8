// Settings that are each valid, but that cannot do their work in a run of this length.
#pragma once

#include "core/optimizer/schedule.h"
#include "core/train/settings.h"

// Whether layers are frozen at first, and join in before the run ends.
static inline bool schedule_thaws(const Schedule *schedule) {
    return schedule->frozen_steps > 0 && schedule->frozen_steps < schedule->length.steps;
}

// `watched` is what early stopping goes by, or NULL where there is no validation data.
void note_futile_settings(const Settings *settings, const Schedule *schedule, const Metric *watched);
