// Writes predicted masks.
#pragma once

#include "core/data/codec.h"

// Fills a row with classes, by their numbers.
typedef void MaskRow(const void *context, int y, uint16_t *row);

typedef struct {
    int width, height;
    const Codec *codec; // its classes' names are values or colours
    MaskRow *make_row;
    const void *context;
} PredictedMask;

// A PNG in the form of the training masks: grey at their depth, with their palette, or in colour.
bool mask_write(const char *path, const PredictedMask *mask);
