// Where a run's time goes, by its key under `time` in the `done` event.
#pragma once

// The last is shown only where there was any.
static const struct {
    const char *key, *label;
} time_kinds[] = {
    {"compute", "compute"},
    {"data_wait", "waiting for data"},
    {"validation", "validation"},
    {"saving", "saving"},
    {"communication", "waiting for other ranks"},
};
