// Masks are PNG files whose values are classes, not colours. Unlike a photo's, their palette indices and
// depths are kept.
#pragma once

#include "core/base/pool.h"
#include "datasets/common/picture.h"

typedef struct {
    int width, height; // of the file, as it is shown
    uint16_t *values;  // [size, size]
    int size;
} Mask;

// Reads the nearest value for each place in `mask`, whose `values` and `size` are given.
bool mask_read(const char *path, Mask *mask);

typedef void MaskRow(const void *context, int y, uint16_t *row);

// Writes grey values of 8 bits or, with `wide`, 16.
bool mask_write(const char *path, int width, int height, bool wide, MaskRow *make_row, const void *context);

// Whether mask_write made this file.
bool mask_is_predicted(const char *path);
