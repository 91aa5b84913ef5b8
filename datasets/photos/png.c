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
        file->has_frames |= is_type(chunk, "acTL") && length >= 4 && big_endian(chunk + 8, 4) > 1;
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
    PhotoFile *file;
    int64_t at, next_chunk;
    bool is_in_pixels;
    bool lacks_trailer;
    png_structp png;
    png_infop info;
    bool out_of_memory; // which libpng takes for damage
} Png;

// After the last row, libpng looks for the end of zlib's stream, which some encoders leave out.
static void stop(png_structp png, png_const_charp message) {
    enum { PASSES = 7 };
    Png *reader = png_get_error_ptr(png);
    reader->lacks_trailer =
        !strcmp(message, "Not enough image data") &&
        (png_get_interlace_type(png, reader->info) ? png_get_current_pass_number(png) == PASSES
                                                   : png_get_current_row_number(png) == reader->file->height);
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

// The format forbids other chunks between those of the pixels, and libpng stops at one, so it sees none.
// The check has followed the same chain to its end.
static void start_chunk(Png *reader) {
    const uint8_t *data = reader->file->data;
    while (reader->is_in_pixels && !is_type(data + reader->at, "IDAT") && !is_type(data + reader->at, "IEND"))
        reader->at += CHUNK_OVERHEAD + big_endian(data + reader->at, 4);
    reader->is_in_pixels = is_type(data + reader->at, "IDAT");
    reader->next_chunk = is_type(data + reader->at, "IEND")
                             ? -1
                             : reader->at + CHUNK_OVERHEAD + big_endian(data + reader->at, 4);
}

static void read_bytes(png_structp png, png_bytep into, size_t bytes) {
    Png *reader = png_get_io_ptr(png);
    if (reader->at == reader->next_chunk)
        start_chunk(reader);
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

static void read_palette(const Png *reader) {
    PhotoFile *file = reader->file;
    png_colorp colours = NULL;
    png_bytep alphas = NULL;
    int alpha_count = 0;
    png_get_PLTE(reader->png, reader->info, &colours, &file->palette_count);
    png_get_tRNS(reader->png, reader->info, &alphas, &alpha_count, NULL);
    for (int i = 0; i < file->palette_count; i++)
        memcpy(file->palette[i],
               (uint8_t[]){colours[i].red, colours[i].green, colours[i].blue,
                           i < alpha_count ? alphas[i] : UINT8_MAX},
               sizeof *file->palette);
}

static void choose_samples(const Png *reader) {
    PhotoFile *file = reader->file;
    png_structp png = reader->png;
    file->bits = png_get_bit_depth(png, reader->info);
    file->samples = file->bits == 16 ? SAMPLES_U16 : SAMPLES_U8;
    file->range[1] = UINT16_MAX;
    file->is_png = true;
    if (png_get_color_type(png, reader->info) == PNG_COLOR_TYPE_PALETTE)
        read_palette(reader);
    (file->keeps_values ? png_set_packing : png_set_expand)(png);
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
        png_set_swap(png);
}

static bool read_pixels(Png *reader, Picture *picture) {
    PhotoFile *file = reader->file;
    png_structp png = reader->png;
    if (setjmp(png_jmpbuf(png)))
        return reader->lacks_trailer;
    set_up(reader);
    png_read_info(png, reader->info);
    if ((int64_t)png_get_rowbytes(png, reader->info) * file->height > file->bytes * BEST_DEFLATE_RATIO)
        return refuse_damaged("it holds too little data for its size");
    choose_samples(reader);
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
    file->has_alpha = picture->channels % 2 == 0;
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < (size_t)file->height; y++)
            png_read_row(png, (uint8_t *)picture->values + y * row_bytes, NULL);
    return true;
}

static bool decode(PhotoFile *file, Picture *picture) {
    Png reader = {.file = file, .next_chunk = SIGNATURE_BYTES};
    reader.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &reader, stop, ignore_warning, &reader,
                                          allocate, NULL);
    reader.info = reader.png ? png_create_info_struct(reader.png) : NULL;
    bool ok = reader.info && read_pixels(&reader, picture);
    if (!reader.info || reader.out_of_memory)
        ok = fail("out of memory");
    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    return ok;
}

const PhotoFormat photo_png = {.name = "PNG", .check = check, .decode = decode};
