// PNG, through libpng.
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "datasets/photos/exif.h"
#include "datasets/photos/photo_file.h"

// A chunk is its length, its type, its body, and a checksum.
enum { SIGNATURE_BYTES = 8, CHUNK_OVERHEAD = 12, HEADER_BYTES = 13, BEST_DEFLATE_RATIO = 1032 };

static bool is_type(const uint8_t *chunk, const char *type) {
    return !memcmp(chunk + 4, type, 4);
}

// The orientation is read here because libpng drops one with the "Exif" prefix, which some programs write.
static bool find_end(PhotoFile *file) {
    for (int64_t at = SIGNATURE_BYTES; at + CHUNK_OVERHEAD <= file->bytes;) {
        const uint8_t *chunk = file->data + at;
        const int64_t length = big_endian(chunk, 4);
        at += CHUNK_OVERHEAD + length;
        if (at > file->bytes)
            break;
        if (is_type(chunk, "IEND"))
            return true;
        if (is_type(chunk, "eXIf") && !file->orientation)
            file->orientation = exif_orientation(chunk + 8, length);
    }
    return refuse_cut(file);
}

static bool check(PhotoFile *file) {
    if (file->bytes < SIGNATURE_BYTES + CHUNK_OVERHEAD + HEADER_BYTES)
        return refuse_cut(file);
    const uint8_t *chunk = file->data + SIGNATURE_BYTES;
    if (is_type(chunk, "CgBI"))
        return refuse_unsupported("in Apple's CgBI variant");
    if (!is_type(chunk, "IHDR"))
        return refuse_damaged("its header is not valid");
    return photo_set_size(file, big_endian(chunk + 8, 4), big_endian(chunk + 12, 4)) && find_end(file);
}

typedef struct {
    const PhotoFile *file;
    int64_t at;
    png_structp png;
    png_infop info;
    bool out_of_memory; // which libpng takes for damage
} Png;

static void stop(png_structp png, png_const_charp message) {
    refuse("it is damaged: %s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

static png_voidp allocate(png_structp png, png_alloc_size_t bytes) {
    void *block = malloc(bytes);
    ((Png *)png_get_mem_ptr(png))->out_of_memory |= !block;
    return block;
}

static void read_bytes(png_structp png, png_bytep into, size_t bytes) {
    Png *reader = png_get_io_ptr(png);
    if (bytes > (size_t)(reader->file->bytes - reader->at))
        png_error(png, "it ends inside a chunk");
    memcpy(into, reader->file->data + reader->at, bytes);
    reader->at += (int64_t)bytes;
}

static void set_up(Png *reader) {
    png_structp png = reader->png;
    png_set_read_fn(png, reader, read_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); // libpng calls a longer side damage
    // Text and colour profiles are passed over at any size, and never inflated.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_chunk_malloc_max(png, 0);
    // Some encoders get zlib's header or checksum wrong, and each chunk's own checksum guards the data.
    png_set_option(png, PNG_MAXIMUM_INFLATE_WINDOW, PNG_OPTION_ON);
#ifdef PNG_IGNORE_ADLER32
    png_set_option(png, PNG_IGNORE_ADLER32, PNG_OPTION_ON);
#endif
}

static bool read_pixels(Png *reader, Picture *picture) {
    const PhotoFile *file = reader->file;
    png_structp png = reader->png;
    if (setjmp(png_jmpbuf(png)))
        return false;
    set_up(reader);
    png_read_info(png, reader->info);
    if ((int64_t)png_get_rowbytes(png, reader->info) * file->height > file->bytes * BEST_DEFLATE_RATIO)
        return refuse_damaged("it holds too little data for its size");
    png_set_expand(png);
    png_set_strip_16(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, reader->info);
    const size_t row_bytes = png_get_rowbytes(png, reader->info);
    *picture = (Picture){.values = malloc(row_bytes * (size_t)file->height),
                         .width = (int)file->width,
                         .height = (int)file->height,
                         .channels = png_get_channels(png, reader->info),
                         .dtype = DTYPE_U8};
    if (!picture->values)
        return fail("out of memory");
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < (size_t)file->height; y++)
            png_read_row(png, (uint8_t *)picture->values + y * row_bytes, NULL);
    return true;
}

static bool decode(PhotoFile *file, Picture *picture) {
    Png reader = {.file = file};
    reader.png =
        png_create_read_struct_2(PNG_LIBPNG_VER_STRING, NULL, stop, ignore_warning, &reader, allocate, NULL);
    reader.info = reader.png ? png_create_info_struct(reader.png) : NULL;
    bool ok = reader.info && read_pixels(&reader, picture);
    if (!reader.info || reader.out_of_memory)
        ok = fail("out of memory");
    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    return ok;
}

const PhotoFormat photo_png = {.name = "PNG", .check = check, .decode = decode};
