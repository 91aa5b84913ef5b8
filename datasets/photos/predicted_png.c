#include "datasets/photos/predicted_png.h"

#include <errno.h>
#include <string.h>

#include "core/base/file.h"

// The text chunk that comes straight after the header.
#define MARK "Software\0trainer predict"

static void ignore_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

bool is_predicted_png(const char *path) {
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
    fail("cannot write a PNG file: %s", errno == ENOMEM ? "out of memory" : message);
    png_longjmp(png, 1);
}

static void append(png_structp png, png_bytep data, size_t bytes) {
    if (!atomic_append(png_get_io_ptr(png), data, (int64_t)bytes))
        png_longjmp(png, 1);
}

static void flush_nothing(png_structp png) {
    (void)png;
}

static bool encode(png_structp png, png_infop info, const PredictedPng *image, AtomicFile *file) {
    if (setjmp(png_jmpbuf(png)))
        return false;
    errno = 0; // libpng has other words for some allocations that fail
    png_set_write_fn(png, file, append, flush_nothing);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_filter(png, 0, PNG_FILTER_UP);
    png_set_IHDR(png, info, (uint32_t)image->width, (uint32_t)image->height, image->bits, image->type,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (image->type == PNG_COLOR_TYPE_PALETTE)
        image->set_palette(image->context, png, info);
    png_write_info_before_PLTE(png, info);
    png_write_chunk(png, (png_const_bytep) "tEXt", (png_const_bytep)MARK, sizeof MARK - 1);
    png_write_info(png, info);
    png_set_packing(png);
    for (int y = 0; y < image->height; y++)
        png_write_row(png, image->row(image->context, y));
    png_write_end(png, NULL);
    return true;
}

bool predicted_png_write(const char *path, const PredictedPng *image) {
    AtomicFile file;
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, stop_writing, ignore_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    const bool ok = (info || fail("out of memory")) && atomic_open(&file, path) &&
                    atomic_finish(&file, encode(png, info, image, &file));
    png_destroy_write_struct(&png, &info);
    return ok;
}
