// Which device a job runs on.
#pragma once

#include "core/train/checkpoint.h"

enum { DEVICE_CPU = -1, DEVICE_AUTO = -2 }; // any other value is a GPU's number

bool device_read(const Node *node, int *device);

// `earlier` is where a run that is being resumed stood, or NULL.
Backend *device_open_cpu(const Settings *settings, const Progress *earlier);

// Opens the device that the settings ask for. For `auto` beside a GPU, that is the one that `earlier` had,
// or else the faster for `job`; without a job to time, it is the GPU. The engine must be built.
Backend *device_choose(const Engine *engine, const LoaderJob *job, const Progress *earlier);
