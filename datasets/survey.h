#pragma once

#include "core/base/hash.h"
#include "core/train/dataset.h"

// Reads every record of the split's source into `fingerprint`. A sample that is not finite is refused or,
// with `skip`, taken out of the split and counted in a note.
bool survey(Split *split, bool skip, Hash *fingerprint);
