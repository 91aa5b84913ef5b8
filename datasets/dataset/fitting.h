// A model's schema, from its training data: the fields of the source, and a codec fitted to each.
#pragma once

#include "datasets/dataset/data_settings.h"

typedef struct {
    Pool *pool;
    const DataSettings *settings;
    const TargetRequests *targets;
    const Inheritance *inherited;
    Schema *schema; // the result
    bool shares_weights;
} Fitting;

// What `data.classes` says of each target. It needs no schema.
bool fitting_declared_classes(const Fitting *fitting, Names classes[MOST_TARGETS]);

// The fields, with their names and classes.
bool fitting_describe(const Fitting *fitting, const Source *source);

// Normalisation and the classes' shares. Without a split they are placeholders of the right size.
bool fitting_measure(const Fitting *fitting, const Split *train);
