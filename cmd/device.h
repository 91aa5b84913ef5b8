// Which device a job runs on.
#pragma once

#include "core/store/checkpoint.h"
#include "core/train/settings.h"

// Any other value is a GPU's number.
enum { DEVICE_CPU = -1, DEVICE_AUTO = -2, DEVICE_ANY_GPU = -3 };

// One device. A list must have just one.
bool device_read(const Node *node, int *device);

// Refuses a `device` or `report.validate` that is not understood.
bool device_check_settings(const Settings *settings);

// Refuses a GPU that the driver does not have, which should not wait for a download.
bool device_check_present(const Settings *settings);

// `earlier` is where a run that is being resumed stood. It and `ranks` may be NULL.
Backend *device_open_cpu(const Settings *settings, const Ranks *ranks, const Progress *earlier);

// Opens the device that the settings ask for; one of several ranks takes that of its place on its machine.
// For `auto` beside a GPU, that is the one that `earlier` had, or else the faster for `job`; without a job to
// time, it is the GPU. The engine must be built.
Backend *device_choose(const Settings *settings, const Engine *engine, const LoaderJob *job,
                       const Progress *earlier);

// The device of `report.validate`. A CPU takes the cores that training leaves, and one at least.
Backend *device_open_for_background(const Settings *settings, const Engine *trained);
