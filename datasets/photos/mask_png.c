#include "datasets/photos/mask_png.h"

#include <stdlib.h>
#include <string.h>

#include "datasets/photos/mask.h"
#include "datasets/photos/predicted_png.h"

enum { MOST_PIXEL_BYTES = 4 };

typedef struct {
    const PredictedMask *mask;
    int type, bits, pixel_bytes;
    uint8_t *pixels;   // of each class, MOST_PIXEL_BYTES apart
    uint16_t *classes; // of one row
    uint8_t *row;
} Encoder;

static long class_value(const Codec *codec, int number) {
    return clamp64(strtol(codec->names.names[number], NULL, 10), 0, UINT16_MAX);
}

// data.classes may have added a class that the palette or the depth has no room for.
static void choose_form(Encoder *encoder) {
    const Codec *codec = encoder->mask->codec;
    const Names *palette = &codec->mask.palette;
    bool has_colours = false, has_alpha = false, fits_palette = true;
    long largest = 0;
    for (int i = 0; i < codec->names.count; i++) {
        uint32_t colour = 0;
        const bool is_colour = colour_from_name(codec->names.names[i], &colour);
        const long value = class_value(codec, i);
        has_alpha |= is_colour && colour & MASK_TRANSPARENT;
        has_colours |= is_colour && !(colour & MASK_TRANSPARENT);
        fits_palette &= !is_colour && value < PNG_MAX_PALETTE_LENGTH && palette->count;
        largest |= value;
    }
    int bits = codec->mask.bits && !has_alpha ? 1 : 8;
    while (bits < codec->mask.bits || largest >> bits)
        bits *= 2;
    encoder->bits = has_colours || fits_palette ? 8 : bits;
    encoder->type = fits_palette
                        ? PNG_COLOR_TYPE_PALETTE
                        : (has_colours ? PNG_COLOR_MASK_COLOR : 0) | (has_alpha ? PNG_COLOR_MASK_ALPHA : 0);
    encoder->pixel_bytes = ((has_colours ? 3 : 1) + has_alpha) * (encoder->bits == 16 ? 2 : 1);
}

static void paint_class(const Encoder *encoder, int number, uint8_t *pixel) {
    const Codec *codec = encoder->mask->codec;
    uint32_t colour = 0;
    const bool is_colour = colour_from_name(codec->names.names[number], &colour);
    const int64_t value = is_colour ? colour & MASK_RGB : class_value(codec, number);
    const int bytes = encoder->type != PNG_COLOR_TYPE_PALETTE && encoder->type & PNG_COLOR_MASK_COLOR ? 3
                      : encoder->bits == 16                                                           ? 2
                                                                                                      : 1;
    memset(pixel, is_colour && colour & MASK_TRANSPARENT ? 0 : UINT8_MAX, MOST_PIXEL_BYTES);
    for (int i = 0; i < bytes; i++)
        pixel[i] = (uint8_t)(value >> 8 * (bytes - 1 - i));
}

// An index that training never saw is the grey of its number.
static void set_palette(const void *context, png_structp png, png_infop info) {
    const Encoder *encoder = context;
    const Names *palette = &encoder->mask->codec->mask.palette;
    png_color colours[PNG_MAX_PALETTE_LENGTH];
    png_byte alphas[PNG_MAX_PALETTE_LENGTH];
    int alpha_count = 0;
    for (int i = 0; i < PNG_MAX_PALETTE_LENGTH; i++) {
        uint32_t colour = 0;
        if (i >= palette->count || !colour_from_name(palette->names[i], &colour))
            colour = (uint32_t)i * 0x010101;
        colours[i] = (png_color){
            .red = (png_byte)(colour >> 16), .green = (png_byte)(colour >> 8), .blue = (png_byte)colour};
        alphas[i] = colour & MASK_TRANSPARENT ? 0 : UINT8_MAX;
        alpha_count = alphas[i] ? alpha_count : i + 1;
    }
    png_set_PLTE(png, info, colours, PNG_MAX_PALETTE_LENGTH);
    if (alpha_count)
        png_set_tRNS(png, info, alphas, alpha_count, NULL);
}

static const uint8_t *paint_row(const void *context, int y) {
    const Encoder *encoder = context;
    const PredictedMask *mask = encoder->mask;
    mask->make_row(mask->context, y, encoder->classes);
    for (int64_t x = 0; x < mask->width; x++)
        memcpy(encoder->row + x * encoder->pixel_bytes,
               encoder->pixels + (int64_t)encoder->classes[x] * MOST_PIXEL_BYTES, MOST_PIXEL_BYTES);
    return encoder->row;
}

bool mask_write(const char *path, const PredictedMask *mask) {
    Pool pool = {0};
    Encoder encoder = {.mask = mask,
                       .pixels = pool_alloc(&pool, (size_t)mask->codec->names.count, MOST_PIXEL_BYTES),
                       .classes = POOL_NEW(&pool, uint16_t, mask->width),
                       .row = pool_alloc(&pool, (size_t)mask->width, MOST_PIXEL_BYTES)};
    choose_form(&encoder);
    for (int64_t i = 0; encoder.pixels && i < mask->codec->names.count; i++)
        paint_class(&encoder, (int)i, encoder.pixels + i * MOST_PIXEL_BYTES);
    const bool ok = encoder.pixels && encoder.classes && encoder.row &&
                    predicted_png_write(path, &(PredictedPng){.width = mask->width,
                                                              .height = mask->height,
                                                              .type = encoder.type,
                                                              .bits = encoder.bits,
                                                              .row = paint_row,
                                                              .set_palette = set_palette,
                                                              .context = &encoder});
    pool_free(&pool);
    return ok;
}
