// What every type of data needs in order to give a target as its loss asks for it.
#pragma once

#include <math.h>

#include "core/base/text.h"
#include "core/data/source.h"

// Whether a target of this many values is stored as a class number, and not as a row of floats.
static inline bool is_one_class(const TargetRequest *request, int64_t width) {
    return request->kind == TARGET_CLASS && width == 1;
}

// The field of a target that has this many values for each sample. Its codec has no names yet.
Field target_field(const TargetRequest *request, int width, const char *origin);

// What is wrong with a row of floats, as the words after "sample N"; empty where nothing is.
ShortText target_row_problem(const TargetRequest *request, const float *values, int width);

// What would mend that, to follow the problem.
const char *target_advice(const TargetRequest *request, bool is_missing);

// `owner` says where the model's classes come from.
bool refuse_unknown_class(const char *path, const char *name, const Names *model, const char *owner);

static inline bool is_usable_weight(float weight) {
    return isfinite(weight) && weight >= 0;
}
