// Bytes stand for 0..1, and other numbers for themselves. So where an array has another type than the
// training data had, its values must be brought to the model's units.
#pragma once

#include "core/data/schema.h"
#include "datasets/arrays/npy_file.h"

// What to divide the array's values by for this input of a trained model: 1 or 255.
bool array_divisor(const Field *trained, const StoredArray *array, const NpyShape *shape, float *divisor);

// Says so where an input of a new model lies far from the statistics that it is given.
void note_other_units(const char *origin, const Normalisation *given, const Normalisation *own);
