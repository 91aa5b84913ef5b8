// The `augment` key of a config's data: reading it, and what it cannot be used on.
#pragma once

#include "core/config/option.h"
#include "core/data/source.h"

extern const Option augment_options[];
OptionReader read_augment; // Augmentation

// Refuses what has no meaning for a source's samples. `node` is the key's.
bool augment_check(const Augmentation *augment, const Node *node, const Schema *schema,
                   const TargetRequests *targets);
