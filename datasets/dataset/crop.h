// `resized_crop`: a random part of each training image, stretched to the usual size.
#pragma once

#include "datasets/common/data_type.h"

typedef struct {
    bool on;
    double min_area; // the least share of the image that a crop covers
} CropSettings;

// A source that differs from `plain` only in having variants. It needs no closing.
const Source *crop_source(Pool *pool, const DataType *type, const Source *plain, CropSettings settings);
