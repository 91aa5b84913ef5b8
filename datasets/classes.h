// Classes are known by name, so data in which some are missing still keeps the others' numbers.
#pragma once

#include "core/train/dataset.h"

// The classes of a model trained on `source`: in their published order, or else sorted by name, or by
// value when all are numbers.
bool classes_of_model(Pool *pool, const Source *source, Classes *classes);

// Sets the split's map from its source's classes to the model's, and refuses one that the model lacks.
bool classes_map(Pool *pool, Split *split, const Classes *model);
