// One sample of a split, read back so that it can be named, answered and shown beside its truth.
#pragma once

#include "core/data/source.h"

typedef struct {
    SampleName name;
    const Schema *stored, *model; // that of its source, and the one with the codecs
    void *fields[MOST_FIELDS];    // as they are stored, but with the model's classes
} Sample;

bool sample_read(Pool *pool, const Split *split, const Schema *model, int64_t record, Sample *sample);

// An input in the model's shape: floats that are not normalised, or tokens padded with -1.
void sample_copy_input(const Sample *sample, int input, float *to);

// A class, a list of labels, a number or a list of them, the path of a mask, or a list of boxes. What is
// missing is null. NULL where memory ran out.
json_t *sample_truth(const Sample *sample, int target, TargetKind kind);

#define USUAL_MIN_SCORE 0.25 // of a box that is shown

// Rows of core/ops/box.h as a list, in the photo's own pixels. Detections count from this score on, and true
// boxes take a negative one.
json_t *sample_boxes(const Sample *sample, const float *rows, int count, double least_score);

// Its text, or its table's first cells, for people. It is empty for other data.
const char *sample_describe(Pool *pool, const Sample *sample);
