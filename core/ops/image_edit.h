// Changes the colours or the geometry of each image in a way of its own, by the formulas of torchvision.
// Bytes stay bytes and drop their fractions, as they do there, and floats lie in 0..1. What is measured over
// an image adds up in integers, so every device gives the same result.
#pragma once

#include <math.h>

#include "core/ops/image.h"

// All but the first and the last need 1 or 3 channels.
typedef enum {
    EDIT_NONE,
    EDIT_BRIGHTNESS, // the amount is a factor, as for the next three: 1 changes nothing
    EDIT_CONTRAST,
    EDIT_SATURATION,
    EDIT_SHARPNESS,
    EDIT_HUE,       // turns of the colour wheel
    EDIT_POSTERIZE, // the bits that are kept
    EDIT_SOLARIZE,  // the share of white from which values are inverted
    EDIT_AUTOCONTRAST,
    EDIT_EQUALIZE,
    EDIT_WARP, // by the nearest pixel, with black outside
} EditKind;

typedef struct {
    int32_t kind;
    float amount;
    float warp[2][3]; // the h and the w that show at a pixel, as factors of its own h, its w and 1
} ImageEdit;

typedef struct {
    bool planar;
    int stage; // which of a sample's edits it makes
} EditAttributes;

enum {
    EDIT_IMAGES, // U8 or F32 [N, H, W, C]
    EDIT_LISTS,  // U8 [N, stages * sizeof(ImageEdit)]
};

extern const OpType image_edit_op;

static inline int edit_stages(const Op *op) {
    return tensor_width(op->in[EDIT_LISTS]) / (int)sizeof(ImageEdit);
}

// Those of the later samples lie edit_stages apart.
static inline const ImageEdit *first_edit(const Op *op, const Operands *data) {
    return (const ImageEdit *)data->in[EDIT_LISTS] + ((const EditAttributes *)op->attributes)->stage;
}

// Along one axis of `size` pixels; -1 outside.
EVERYWHERE int warp_source(const ImageEdit *edit, int axis, int h, int w, int size) {
    const float *factors = edit->warp[axis];
    const float source = factors[0] * (float)h + factors[1] * (float)w + factors[2] + 0.5F;
    return source >= 0 && source < (float)size ? (int)source : -1;
}

enum { LEVELS = 256, COLOURS = 3, TALLY_UNIT = 1 << 24 };

// What some edits need to know of the whole image. It starts as zeros, and brightness is in TALLY_UNITs.
typedef struct {
    unsigned long long grey;                    // the sum over the pixels, for contrast
    unsigned darkness[COLOURS], light[COLOURS]; // the furthest from white and from black, for autocontrast
    unsigned levels[COLOURS][LEVELS];           // a histogram, until equalize_levels makes a table of it
} Tally;

EVERYWHERE bool edit_needs_tally(int kind) {
    return kind == EDIT_CONTRAST || kind == EDIT_AUTOCONTRAST || kind == EDIT_EQUALIZE;
}

EVERYWHERE float image_white(RawImage image) {
    return image.dtype == DTYPE_U8 ? 255.0F : 1.0F;
}

EVERYWHERE float up_to(float value, float most) {
    return value < 0 ? 0 : value > most ? most : value;
}

EVERYWHERE float grey_at(RawImage image, int h, int w) {
    if (image.channels == 1)
        return image_get(image, h, w, 0);
    const float grey = 0.2989F * image_get(image, h, w, 0) + 0.587F * image_get(image, h, w, 1) +
                       0.114F * image_get(image, h, w, 2);
    return image.dtype == DTYPE_U8 ? (float)(int)grey : grey;
}

// Even 255 fits.
EVERYWHERE unsigned tally_units(RawImage image, float value) {
    return (unsigned)(up_to(value, image_white(image)) * (float)TALLY_UNIT);
}

// Of the float 1 as a byte: just under 256, so that each byte gets an equal stretch.
#define WHITE_LEVEL 255.999F

EVERYWHERE int level_of(RawImage image, float value) {
    return (int)(image.dtype == DTYPE_U8 ? value : up_to(value, 1) * WHITE_LEVEL);
}

// Turns one channel's counts into the new level of each level. The brightest pixels do not count.
EVERYWHERE void equalize_levels(unsigned *levels, unsigned pixels) {
    unsigned brightest = 0, darker = 0;
    for (int level = 0; level < LEVELS; level++)
        brightest = levels[level] ? levels[level] : brightest;
    const unsigned step = (pixels - brightest) / (LEVELS - 1);
    for (unsigned level = 0; level < LEVELS; level++) {
        const unsigned count = levels[level], spread = step ? (darker + step / 2) / step : level;
        levels[level] = spread < LEVELS ? spread : LEVELS - 1;
        darker += count;
    }
}

EVERYWHERE float blend(RawImage image, float value, float other, float factor) {
    return up_to(value * factor + other * (1 - factor), image_white(image));
}

// Whether a value's result depends on nothing else at its pixel or around it.
EVERYWHERE bool edit_is_of_tones(int kind) {
    return edit_needs_tally(kind) || kind == EDIT_BRIGHTNESS || kind == EDIT_POSTERIZE ||
           kind == EDIT_SOLARIZE;
}

EVERYWHERE float edited_tone(const ImageEdit *edit, const Tally *tally, RawImage image, int channel,
                             float value) {
    const float white = image_white(image), unit = TALLY_UNIT;
    switch (edit->kind) {
    case EDIT_BRIGHTNESS:
        return up_to(value * edit->amount, white);
    case EDIT_CONTRAST:
        return blend(image, value, (float)tally->grey / unit / (float)(image.height * image.width),
                     edit->amount);
    case EDIT_POSTERIZE: {
        const float levels = (float)(1 << (int)edit->amount), full = image.dtype == DTYPE_U8 ? 256.0F : 1.0F;
        return (float)(int)up_to(value / full * levels, levels - 1) / levels * full;
    }
    case EDIT_SOLARIZE:
        return value >= edit->amount * white ? white - value : value;
    case EDIT_AUTOCONTRAST: {
        const float low = white - (float)tally->darkness[channel] / unit,
                    high = (float)tally->light[channel] / unit;
        return high > low ? up_to((value - low) / ((high - low) * (1 / white)), white) : value;
    }
    default:
        return (float)tally->levels[channel][level_of(image, value)] * white / 255;
    }
}

// The colour wheel has six sectors, from red on. A pixel keeps its highest and its lowest value.
EVERYWHERE float turned_hue(RawImage image, int h, int w, int channel, float turns) {
    const float red = image_get(image, h, w, 0), green = image_get(image, h, w, 1),
                blue = image_get(image, h, w, 2);
    const float more = red > green ? red : green, less = red > green ? green : red;
    const float high = more > blue ? more : blue, chroma = high - (less < blue ? less : blue);
    const float lead = high == red ? green - blue : high == green ? blue - red : red - green;
    const float hue = (high == red ? 0.0F : high == green ? 2.0F : 4.0F) + lead / (chroma > 0 ? chroma : 1);
    const float turned = hue + 6 * turns + (float)(11 - 2 * channel);
    const int whole_turns = (int)turned / 6;
    const float sector = turned - (float)(6 * whole_turns);
    const float value = high - chroma * up_to(sector < 2 ? sector : 4 - sector, 1);
    return image.dtype == DTYPE_U8 ? value * (WHITE_LEVEL / 255) : value;
}

// The border stays as it is.
EVERYWHERE float sharpened(RawImage image, int h, int w, int channel, float factor) {
    const float value = image_get(image, h, w, channel);
    if (h == 0 || w == 0 || h == image.height - 1 || w == image.width - 1)
        return value;
    float sum = 4 * value;
    for (int down = -1; down <= 1; down++)
        for (int across = -1; across <= 1; across++)
            sum += image_get(image, h + down, w + across, channel);
    const int nearest = ((int)sum + 6) / 13;
    const float blurred = image.dtype == DTYPE_U8 ? (float)nearest : sum / 13;
    return up_to(value + (blurred - value) * (1 - factor), image_white(image));
}

EVERYWHERE float warped(const ImageEdit *edit, RawImage image, int h, int w, int channel) {
    const int from_h = warp_source(edit, 0, h, w, image.height),
              from_w = warp_source(edit, 1, h, w, image.width);
    return from_h < 0 || from_w < 0 ? 0 : image_get(image, from_h, from_w, channel);
}

// One value of the result, ready for image_set.
EVERYWHERE float edited_value(const ImageEdit *edit, const Tally *tally, RawImage image, int h, int w,
                              int channel) {
    const float value = image_get(image, h, w, channel);
    if (edit->kind == EDIT_WARP)
        return warped(edit, image, h, w, channel);
    if (edit->kind == EDIT_SHARPNESS)
        return sharpened(image, h, w, channel, edit->amount);
    if (edit->kind == EDIT_SATURATION && image.channels == COLOURS)
        return blend(image, value, grey_at(image, h, w), edit->amount);
    if (edit->kind == EDIT_HUE && image.channels == COLOURS)
        return turned_hue(image, h, w, channel, edit->amount);
    return edit_is_of_tones(edit->kind) ? edited_tone(edit, tally, image, channel, value) : value;
}

// Adds a pixel to what this kind of edit needs.
static inline void tally_add_pixel(Tally *tally, int kind, RawImage image, int h, int w) {
    if (kind == EDIT_CONTRAST)
        tally->grey += tally_units(image, grey_at(image, h, w));
    for (int c = 0; kind == EDIT_EQUALIZE && c < image.channels; c++)
        tally->levels[c][level_of(image, image_get(image, h, w, c))]++;
    for (int c = 0; kind == EDIT_AUTOCONTRAST && c < image.channels; c++) {
        const unsigned light = tally_units(image, image_get(image, h, w, c));
        tally->light[c] = (unsigned)max64(tally->light[c], light);
        tally->darkness[c] =
            (unsigned)max64(tally->darkness[c], tally_units(image, image_white(image)) - light);
    }
}
