// Classes are known by name, so data in which some are missing still keeps the others' numbers.
#pragma once

#include "core/train/dataset.h"

// The classes of a model trained on `source`: the `inherited` ones if they include all of the source's, or
// else those of a published set, or else the source's own, sorted by name or, when all are numbers, by value.
bool classes_of_model(Pool *pool, const Source *source, const Classes *inherited, Classes *classes);

// Sets the split's map from its source's classes to the model's, and refuses one that the model lacks.
bool classes_map(Pool *pool, Split *split, const Classes *model);
