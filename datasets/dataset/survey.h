#pragma once

#include "core/base/hash.h"
#include "core/data/source.h"
#include "datasets/cache/problems.h"

// Adds the split's source to `fingerprint`. Unless that was checked as it was prepared, every record is read,
// and one that cannot be trained on is a problem and leaves the split.
bool survey(Split *split, const TargetRequests *targets, Problems *problems, Hash *fingerprint);

// Refuses a source whose fields are not the model's.
bool check_source_fits(const Schema *schema, const Source *source);

// Refuses a split in which no target counts, because all are missing or weigh nothing, or no photo has a box.
// A training split must have some of each column.
bool check_has_targets(const Split *split, const TargetRequests *targets, bool is_training);
