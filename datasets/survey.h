#pragma once

#include "core/base/hash.h"
#include "core/train/dataset.h"
#include "datasets/problems.h"

// Adds the split's source to `fingerprint`. Unless that was checked as it was prepared, every record is read,
// and one that is not finite is a problem and leaves the split.
bool survey(Split *split, Problems *problems, Hash *fingerprint);
