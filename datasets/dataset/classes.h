// Classes are known by name, so data in which some are missing still keeps the others' numbers.
#pragma once

#include "core/data/source.h"

// The classes of a model trained on this target of `source`: the `inherited` ones if they include all of the
// source's, or else those of a published set, or else the source's own, sorted. A row of fractions or labels
// keeps its order.
bool classes_of_model(Pool *pool, const Source *source, int target, const Names *inherited, Names *classes);

// Sets the split's map from its source's classes to the model's, and refuses one that the model lacks.
// `owner` says where the model's come from, for that error; an empty one only tries, and gives no note.
bool classes_map(Pool *pool, Split *split, int target, const Names *model, const char *owner);

// totals[k] = how many of the split's targets have the model's class k, or the sum of its fractions.
// present[k] = how many could have had it. Both start as zeros.
bool classes_count(const Split *split, int target, int classes, double *totals, double *present);
