// From a file's samples to the bytes that a model sees, and what is lost on the way.
#pragma once

#include <float.h>

#include "core/config/option.h"
#include "datasets/photos/photo_file.h"

// Under `auto`, each of these does the usual thing and has a note say where that loses something.
typedef enum {
    BACKGROUND_AUTO,
    BACKGROUND_WHITE,
    BACKGROUND_BLACK,
    BACKGROUND_GREY,
    BACKGROUND_NONE
} Background;
typedef enum { FRAMES_AUTO, FRAMES_FIRST, FRAMES_ERROR } Frames;
typedef enum { RESIZE_AUTO, RESIZE_CROP, RESIZE_STRETCH } Resize;

// A zeroed one has the defaults. It is the first member of the settings of each type that reads photos.
typedef struct {
    double range[2]; // black and white in a photo of over 8 bits; equal for those of its format
    Background background;
    Frames frames;
    Resize resize;
} Conversion;

OptionReader read_photo_range;

#define CONVERSION_OPTIONS                                                                           \
    {OPTION(Conversion, background, read_choice), "auto",                                            \
     "what shows through a photo's transparent parts; none drops alpha",                             \
     CHOICES("auto", "white", "black", "grey", "none")},                                             \
        {OPTION(Conversion, range, read_photo_range),                                                \
         "auto",                                                                                     \
         "the values of black and white in photos of over 8 bits",                                   \
         CHOICES("auto"),                                                                            \
         .min = -FLT_MAX,                                                                            \
         .forms = FORM_REAL | FORM_PAIR},                                                            \
    {                                                                                                \
        OPTION(Conversion, frames, read_choice), "auto",                                             \
            "what becomes of a file with several frames or pages", CHOICES("auto", "first", "error") \
    }

static inline bool conversion_has_range(const Conversion *conversion) {
    return conversion->range[0] < conversion->range[1];
}

typedef enum {
    TRAIT_TRANSPARENT,
    TRAIT_DEEP,       // has over 8 bits
    TRAIT_FLAT_RANGE, // its values take few of the 256 levels, or lie outside them
    TRAIT_FLAT_GREY,  // its colours are alike in grey
    TRAIT_FRAMES,
    TRAIT_LONG,      // the centre crop is under half of it
    TRAIT_FLAT_CROP, // it is blank only after resizing
    TRAIT_COUNT
} Trait;

typedef struct {
    uint32_t found;  // a bit for each Trait
    float low, high; // of a deep photo's values
} Traits;

static inline void traits_set(Traits *traits, Trait trait, bool found) {
    traits->found |= (uint32_t)found << trait;
}

// Leaves bytes in `stored`, whose colours are as they look. Its channels stay, but alpha has been used up.
bool convert_samples(const PhotoFile *file, const Conversion *conversion, Picture *stored, Traits *traits);

// ITU-R 601, rounded as Pillow rounds it.
static inline uint8_t luma(const uint8_t *rgb) {
    return (uint8_t)((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
}

// Whether a picture in colour has next to no contrast left in grey.
bool is_flat_in_grey(const Picture *picture);

// The largest difference between two pixels in any channel.
int picture_contrast(const Picture *picture);
