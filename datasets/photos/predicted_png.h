// The PNG files that `predict` writes. They carry a mark, so that it never overwrites another file.
#pragma once

#include <png.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int width, height;
    int type, bits;                                    // in libpng's terms
    const uint8_t *(*row)(const void *context, int y); // with a whole byte for a value of fewer bits
    void (*set_palette)(const void *context, png_structp png, png_infop info); // for that type
    const void *context;
} PredictedPng;

bool predicted_png_write(const char *path, const PredictedPng *image);

// Whether that wrote this file.
bool is_predicted_png(const char *path);
