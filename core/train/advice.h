// One line on what would make a run faster or better, where that is clear.
#pragma once

#include "core/train/loop.h"

// NULL where nothing stands out.
const char *run_advice(const Training *training, const Progress *progress, double gpu_utilization);
