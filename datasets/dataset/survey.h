#pragma once

#include "core/base/hash.h"
#include "core/data/source.h"
#include "datasets/cache/problems.h"

// Adds the split's source to `fingerprint`. Unless that was checked as it was prepared, every record is read,
// and one that cannot be trained on is a problem and leaves the split.
bool survey(Split *split, const TargetRequests *targets, Problems *problems, Hash *fingerprint);
