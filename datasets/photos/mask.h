// A mask's pixels stand for classes. Whether by their values or by their colours is decided for a whole set,
// so reading keeps both, in a legend.
#pragma once

#include "core/base/pool.h"
#include "core/base/text.h"

// Above the 24 bits of a colour.
enum {
    MASK_RGB = 0xffffff,
    MASK_TRANSPARENT = 1 << 24,
    MASK_NO_COLOUR = 1 << 25,     // a grey that lies between two of 8 bits
    MASK_SHARED_COLOUR = 1 << 26, // another index of the palette has it too
};

enum { MASK_GREY, MASK_INDEX, MASK_COLOUR };

#define TRANSPARENT_CLASS "transparent"

// It has no padding, so it can be a key.
typedef struct {
    uint32_t colour;
    uint16_t value; // the grey or the index; 0 for a colour
    uint8_t bits, kind;
} MaskValue;

// At the file's own size.
typedef struct {
    int64_t pixels;
    int64_t solid;   // those that are like all their neighbours
    int64_t blended; // those that lie between two opposite neighbours, in value too
} Coverage;

static inline void coverage_add(Coverage *sum, const Coverage *more) {
    sum->pixels += more->pixels;
    sum->solid += more->solid;
    sum->blended += more->blended;
}

typedef struct {
    MaskValue value;
    Coverage coverage;
} LegendEntry;

typedef struct {
    int rows, columns;
    uint16_t *places;    // [rows, columns]: each pixel's place in the legend
    LegendEntry *legend; // only of what the resized mask holds
    int legend_count;
    bool is_png;
    int width, height; // of the file, as it is shown
} Mask;

// Reads the nearest pixel for each of the `places`, which are given with their rows and columns.
bool mask_read(Pool *pool, const char *path, Mask *mask);

static inline bool legend_has_colours(const LegendEntry *legend, int count) {
    for (int i = 0; i < count; i++)
        if (legend[i].value.kind == MASK_COLOUR)
            return true;
    return false;
}

static inline bool colour_is_grey(uint32_t colour) {
    return (colour & MASK_RGB) == (colour & 0xff) * 0x010101;
}

// #rrggbb, or TRANSPARENT_CLASS.
ShortText colour_name(uint32_t colour);

// False for any other name.
bool colour_from_name(const char *name, uint32_t *colour);
