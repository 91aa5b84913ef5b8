#include "datasets/photos/mask.h"

#include <errno.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/base/file.h"
#include "datasets/photos/exif.h"

enum { MOST_PIXELS = 128000000, BEST_DEFLATE_RATIO = 1032 };

// The text chunk of a predicted mask, which comes straight after the header.
#define MARK_KEY "Software"
#define MARK_TEXT "trainer predict"

static void stop_reading(png_structp png, png_const_charp message) {
    refuse("it is damaged or cut short (%s)", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

typedef struct {
    FILE *file;
    int64_t file_bytes;
    Pool pool;
    png_structp png;
    png_infop info;
    int channels, bytes; // of a pixel, and of a value
    Turn turn;
    bool ran_out; // of memory, which libpng takes for damage, or for a reason to skip a chunk
} Decoder;

// libpng allocates whatever a chunk says that it holds, before it reads any of it.
static void read_bytes(png_structp png, png_bytep into, size_t bytes) {
    const Decoder *decoder = png_get_io_ptr(png);
    if (fread(into, 1, bytes, decoder->file) != bytes ||
        (png_get_io_state(png) & PNG_IO_CHUNK_HDR && png_get_uint_32(into) > decoder->file_bytes))
        png_error(png, "it ends inside a chunk");
}

static png_voidp allocate(png_structp png, png_alloc_size_t bytes) {
    void *block = malloc(bytes);
    ((Decoder *)png_get_mem_ptr(png))->ran_out |= !block;
    return block;
}

static int value_at(const Decoder *decoder, const uint8_t *pixel, int64_t channel) {
    pixel += channel * decoder->bytes;
    return decoder->bytes == 2 ? pixel[0] << 8 | pixel[1] : pixel[0];
}

static bool check_grey(const Decoder *decoder, const uint8_t *row, int64_t width) {
    for (const uint8_t *pixel = row; decoder->channels >= 3 && width-- > 0;
         pixel += (int64_t)decoder->channels * decoder->bytes)
        if (value_at(decoder, pixel, 0) != value_at(decoder, pixel, 1) ||
            value_at(decoder, pixel, 0) != value_at(decoder, pixel, 2))
            return refuse(
                "it has colours, but a mask holds class numbers; save it in grey or with a palette");
    return true;
}

// Both the place, of `size`, and the result count along a stored axis. Ties fall as in the upright mask.
static int nearest_stored(int length, int place, int size, bool backwards) {
    return backwards ? length - 1 - nearest_place(0, length, size - 1 - place, size)
                     : nearest_place(0, length, place, size);
}

static void take_row(const Decoder *decoder, const uint8_t *row, int place, const Mask *mask) {
    const Turn turn = decoder->turn;
    const int size = mask->size, y = turn.from_bottom ? size - 1 - place : place;
    for (int i = 0; i < size; i++) {
        const int64_t x = turn.from_right ? size - 1 - i : i,
                      from = nearest_stored(mask->width, i, size, turn.from_right);
        mask->values[turn.transposed ? x * size + y : (int64_t)y * size + x] =
            (uint16_t)value_at(decoder, row, from * decoder->channels);
    }
}

// Only an interlaced file needs to be in memory whole.
static bool read_rows(Decoder *decoder, Mask *mask) {
    png_set_packing(decoder->png);
    const int passes = png_set_interlace_handling(decoder->png);
    png_read_update_info(decoder->png, decoder->info);
    decoder->channels = png_get_channels(decoder->png, decoder->info);
    decoder->bytes = png_get_bit_depth(decoder->png, decoder->info) / 8;
    const int64_t row_bytes = (int64_t)png_get_rowbytes(decoder->png, decoder->info),
                  stride = passes > 1 ? row_bytes : 0;
    uint8_t *rows = POOL_NEW(&decoder->pool, uint8_t, row_bytes + stride * mask->height);
    for (int pass = 1; rows && pass < passes; pass++)
        for (int y = 0; y < mask->height; y++)
            png_read_row(decoder->png, rows + y * stride, NULL);
    for (int y = 0, to_y = 0; rows && y < mask->height; y++) {
        uint8_t *row = rows + y * stride;
        png_read_row(decoder->png, row, NULL);
        if (!check_grey(decoder, row, mask->width))
            return false;
        while (to_y < mask->size &&
               nearest_stored(mask->height, to_y, mask->size, decoder->turn.from_bottom) == y)
            take_row(decoder, row, to_y++, mask);
    }
    if (rows)
        png_read_end(decoder->png, NULL);
    return rows != NULL;
}

static Turn read_turn(const Decoder *decoder) {
    png_uint_32 bytes = 0;
    png_bytep block = NULL;
    return exif_turn(png_get_eXIf_1(decoder->png, decoder->info, &bytes, &block)
                         ? exif_orientation(block, bytes)
                         : EXIF_UPRIGHT);
}

static bool check_size(const Decoder *decoder, const Mask *mask) {
    if ((int64_t)mask->width * mask->height > MOST_PIXELS)
        return refuse("it is past the limit of 128 megapixels");
    return (int64_t)png_get_rowbytes(decoder->png, decoder->info) * mask->height <=
               decoder->file_bytes * BEST_DEFLATE_RATIO ||
           refuse("it is damaged or cut short (too little data for its size)");
}

static bool decode(Decoder *decoder, Mask *mask) {
    uint8_t signature[8] = {0};
    struct stat status;
    if (fstat(fileno(decoder->file), &status) != 0)
        return fail("%s", strerror(errno));
    decoder->file_bytes = status.st_size;
    if (fread(signature, 1, sizeof signature, decoder->file) != sizeof signature ||
        png_sig_cmp(signature, 0, sizeof signature) != 0)
        return refuse("it is not a PNG, which is the format that keeps a mask's values exact");
    if (setjmp(png_jmpbuf(decoder->png)))
        return false;
    png_set_read_fn(decoder->png, decoder, read_bytes);
    png_set_sig_bytes(decoder->png, sizeof signature);
    png_set_user_limits(decoder->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); // libpng calls a longer side damage
    png_read_info(decoder->png, decoder->info);
    decoder->turn = read_turn(decoder);
    mask->width = (int)png_get_image_width(decoder->png, decoder->info);
    mask->height = (int)png_get_image_height(decoder->png, decoder->info);
    return check_size(decoder, mask) && read_rows(decoder, mask);
}

bool mask_read(const char *path, Mask *mask) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return refuse_or_fail(errno, "cannot open the mask %s: %s", path, strerror(errno));
    Decoder decoder = {file};
    decoder.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, NULL, stop_reading, ignore_warning,
                                           &decoder, allocate, NULL);
    decoder.info = decoder.png ? png_create_info_struct(decoder.png) : NULL;
    bool ok = decoder.info && decode(&decoder, mask);
    if (!decoder.info || decoder.ran_out)
        ok = fail("out of memory");
    if (!ok)
        error_prepend("cannot read the mask %s: ", path);
    if (decoder.turn.transposed)
        *mask = (Mask){mask->height, mask->width, mask->values, mask->size};
    png_destroy_read_struct(&decoder.png, &decoder.info, NULL);
    pool_free(&decoder.pool);
    fclose(file);
    return ok;
}

bool mask_is_predicted(const char *path) {
    enum { TYPE_OF_SECOND_CHUNK = 37 };
    static const char mark[] = "tEXt" MARK_KEY "\0" MARK_TEXT;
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

typedef struct {
    png_structp png;
    png_infop info;
    int width, height;
    bool wide;
    MaskRow *make_row;
    const void *context;
    uint16_t *row;
} Encoder;

static void write_rows(const Encoder *encoder) {
    uint8_t *bytes = (uint8_t *)encoder->row;
    for (int y = 0; y < encoder->height; y++) {
        encoder->make_row(encoder->context, y, encoder->row);
        for (int64_t x = 0; x < encoder->width; x++) {
            uint16_t value = encoder->row[x];
            if (encoder->wide)
                bytes[2 * x] = (uint8_t)(value >> 8);
            bytes[encoder->wide ? 2 * x + 1 : x] = (uint8_t)value;
        }
        png_write_row(encoder->png, bytes);
    }
}

static bool encode(const Encoder *encoder, AtomicFile *file) {
    if (setjmp(png_jmpbuf(encoder->png)))
        return false;
    errno = 0; // libpng has other words for some allocations that fail
    png_set_write_fn(encoder->png, file, append, flush_nothing);
    png_set_user_limits(encoder->png, MOST_PIXELS, MOST_PIXELS);
    png_set_filter(encoder->png, 0, PNG_FILTER_UP);
    png_set_IHDR(encoder->png, encoder->info, (uint32_t)encoder->width, (uint32_t)encoder->height,
                 encoder->wide ? 16 : 8, PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_set_text(encoder->png, encoder->info, &(png_text){PNG_TEXT_COMPRESSION_NONE, MARK_KEY, MARK_TEXT}, 1);
    png_write_info(encoder->png, encoder->info);
    write_rows(encoder);
    png_write_end(encoder->png, NULL);
    return true;
}

bool mask_write(const char *path, int width, int height, bool wide, MaskRow *make_row, const void *context) {
    Pool pool = {0};
    AtomicFile file;
    Encoder encoder = {png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, stop_writing, ignore_warning),
                       NULL,
                       width,
                       height,
                       wide,
                       make_row,
                       context,
                       POOL_NEW(&pool, uint16_t, width)};
    encoder.info = encoder.png ? png_create_info_struct(encoder.png) : NULL;
    bool ok = ((encoder.info && encoder.row) || fail("out of memory")) && atomic_open(&file, path) &&
              atomic_finish(&file, encode(&encoder, &file));
    png_destroy_write_struct(&encoder.png, &encoder.info);
    pool_free(&pool);
    return ok;
}
