// The colour that stands for a class wherever it is drawn over a photo.
#pragma once

#include <math.h>
#include <stdint.h>

typedef struct {
    uint8_t values[3];
} Colour;

// The classes go round the hues by the golden ratio, so neighbours differ. All are light enough for black
// text.
static inline Colour class_colour(int label) {
    Colour colour;
    for (int i = 0; i < 3; i++)
        colour.values[i] = (uint8_t)(165 + 90 * cos(2 * M_PI * (label * 0.618034 - i / 3.0)));
    return colour;
}
