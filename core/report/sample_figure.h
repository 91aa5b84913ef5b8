// One sample as an HTML figure: its images, with a mask or boxes over them, and its targets in
// words.
#pragma once

#include <stdio.h>

#include "core/data/schema.h"

typedef struct {
    Field field; // as the loss gets it
    const void *values;
} ShownTarget;

typedef struct {
    const Schema *schema;             // the model's
    const float *images[MOST_INPUTS]; // normalised; NULL for other inputs
    ShownTarget targets[MOST_TARGETS];
    const char *caption; // markup, in place of targets that are not drawn; may be NULL
    int longest_side;    // larger images are made smaller; 0 for no limit
} ShownSample;

extern const char sample_figure_style[];

bool write_sample_figure(FILE *out, const ShownSample *sample);
