#include "datasets/photos/mask_png.h"

#include <errno.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/file.h"
#include "datasets/photos/mask.h"

// The text chunk of a predicted mask, which comes straight after the header.
#define MARK "Software\0trainer predict"

static void ignore_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

bool mask_is_predicted(const char *path) {
    enum { TYPE_OF_SECOND_CHUNK = 37 };
    static const char mark[] = "tEXt" MARK;
    char found[sizeof mark - 1];
    InputFile file = {0};
    bool marked = input_open(&file, path) && input_read(&file, TYPE_OF_SECOND_CHUNK, found, sizeof found) &&
                  memcmp(found, mark, sizeof found) == 0;
    input_close(&file);
    return marked;
}

static void stop_writing(png_structp png, png_const_charp message) {
    fail("cannot write a mask: %s", errno == ENOMEM ? "out of memory" : message);
    png_longjmp(png, 1);
}

static void append(png_structp png, png_bytep data, size_t bytes) {
    if (!atomic_append(png_get_io_ptr(png), data, (int64_t)bytes))
        png_longjmp(png, 1);
}

static void flush_nothing(png_structp png) {
    (void)png;
}

enum { MOST_PIXEL_BYTES = 4 };

typedef struct {
    png_structp png;
    png_infop info;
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
static void set_palette(const Encoder *encoder) {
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
    png_set_PLTE(encoder->png, encoder->info, colours, PNG_MAX_PALETTE_LENGTH);
    if (alpha_count)
        png_set_tRNS(encoder->png, encoder->info, alphas, alpha_count, NULL);
}

static void write_rows(const Encoder *encoder) {
    const PredictedMask *mask = encoder->mask;
    for (int64_t i = 0; i < mask->codec->names.count; i++)
        paint_class(encoder, (int)i, encoder->pixels + i * MOST_PIXEL_BYTES);
    png_set_packing(encoder->png);
    for (int y = 0; y < mask->height; y++) {
        mask->make_row(mask->context, y, encoder->classes);
        for (int64_t x = 0; x < mask->width; x++)
            memcpy(encoder->row + x * encoder->pixel_bytes,
                   encoder->pixels + (int64_t)encoder->classes[x] * MOST_PIXEL_BYTES, MOST_PIXEL_BYTES);
        png_write_row(encoder->png, encoder->row);
    }
}

static bool encode(const Encoder *encoder, AtomicFile *file) {
    if (setjmp(png_jmpbuf(encoder->png)))
        return false;
    errno = 0; // libpng has other words for some allocations that fail
    png_set_write_fn(encoder->png, file, append, flush_nothing);
    png_set_user_limits(encoder->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_filter(encoder->png, 0, PNG_FILTER_UP);
    png_set_IHDR(encoder->png, encoder->info, (uint32_t)encoder->mask->width, (uint32_t)encoder->mask->height,
                 encoder->bits, encoder->type, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    if (encoder->type == PNG_COLOR_TYPE_PALETTE)
        set_palette(encoder);
    png_write_info_before_PLTE(encoder->png, encoder->info);
    png_write_chunk(encoder->png, (png_const_bytep) "tEXt", (png_const_bytep)MARK, sizeof MARK - 1);
    png_write_info(encoder->png, encoder->info);
    write_rows(encoder);
    png_write_end(encoder->png, NULL);
    return true;
}

bool mask_write(const char *path, const PredictedMask *mask) {
    Pool pool = {0};
    AtomicFile file;
    Encoder encoder = {.png =
                           png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, stop_writing, ignore_warning),
                       .mask = mask,
                       .pixels = pool_alloc(&pool, (size_t)mask->codec->names.count, MOST_PIXEL_BYTES),
                       .classes = POOL_NEW(&pool, uint16_t, mask->width),
                       .row = pool_alloc(&pool, (size_t)mask->width, MOST_PIXEL_BYTES)};
    encoder.info = encoder.png ? png_create_info_struct(encoder.png) : NULL;
    choose_form(&encoder);
    bool ok = ((encoder.info && encoder.pixels && encoder.classes && encoder.row) || fail("out of memory")) &&
              atomic_open(&file, path) && atomic_finish(&file, encode(&encoder, &file));
    png_destroy_write_struct(&encoder.png, &encoder.info);
    pool_free(&pool);
    return ok;
}
