// TIFF, through libtiff. Its RGBA reader cuts samples to 8 bits and knows no floats, so that reads only the
// colour spaces that need converting.
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>

#include "core/base/number.h"
#include "core/base/text.h"
#include "datasets/photos/photo_file.h"

enum { MOST_THUMBNAILS = 16, MODEST_TILE_BYTES = 1 << 26 };

typedef struct {
    PhotoFile *file;
    TIFF *tiff;
    uint64_t at;
    bool has_failed; // and the error is set
    uint16_t bits, samples, format, photometric, planes, compression;
} Tiff;

// A block is a tile or a strip.
typedef struct {
    uint32_t left, top, width, height;
    uint16_t plane;
    int64_t row_bytes;
    uint8_t *data;
} Block;

// Handlers for one file came only with libtiff 4.5.
static _Thread_local Tiff *current;

__attribute__((format(printf, 2, 0))) static void on_error(const char *module, const char *format,
                                                           va_list arguments) {
    (void)module;
    char message[256];
    if (!current || current->has_failed)
        return;
    const bool ran_out = errno == ENOMEM;
    vsnprintf(message, sizeof message, format, arguments);
    error_set(ran_out ? ERROR_SYSTEM : ERROR_INPUT,
              ran_out ? "out of memory (%s)" : "it is damaged or cut short: %s", message);
    current->has_failed = true;
}

// These codecs paint over what a file lacks, and only warn of it.
__attribute__((format(printf, 2, 0))) static void on_warning(const char *module, const char *format,
                                                             va_list arguments) {
    if (module && (starts_with(module, "JPEGLib") || starts_with(module, "Fax")))
        on_error(module, format, arguments);
}

static void set_handlers(void) {
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(on_warning);
}

static tmsize_t read_bytes(thandle_t handle, void *into, tmsize_t wanted) {
    Tiff *reader = handle;
    const uint64_t size = (uint64_t)reader->file->bytes;
    if (reader->at >= size)
        return 0;
    const int64_t bytes = min64(wanted, (int64_t)(size - reader->at));
    memcpy(into, reader->file->data + reader->at, (size_t)bytes);
    reader->at += (uint64_t)bytes;
    return bytes;
}

static toff_t size_of(thandle_t handle) {
    return (toff_t)((Tiff *)handle)->file->bytes;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    Tiff *reader = handle;
    return reader->at = offset + (whence == SEEK_CUR ? reader->at : whence == SEEK_END ? size_of(handle) : 0);
}

static int close_nothing(thandle_t handle) {
    (void)handle;
    return 0;
}

static bool refuse_unexplained(const Tiff *reader) {
    return !reader->has_failed && refuse("it is damaged or cut short");
}

static bool is_thumbnail(TIFF *tiff) {
    uint32_t kind = 0;
    return TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &kind) && kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK);
}

static bool skip_thumbnails(TIFF *tiff) {
    for (int i = 0; i < MOST_THUMBNAILS && is_thumbnail(tiff); i++)
        if (!TIFFReadDirectory(tiff))
            return false;
    return !is_thumbnail(tiff);
}

// Errors in tags that do not matter are forgotten once the page is open.
static bool open_first_page(Tiff *reader) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_handlers);
    current = reader;
    errno = 0;
    TIFF *tiff = reader->tiff = TIFFClientOpen("TIFF", "rm", reader, read_bytes, read_bytes, seek,
                                               close_nothing, size_of, NULL, NULL);
    if (!tiff)
        return refuse_unexplained(reader);
    if (!skip_thumbnails(tiff))
        return refuse_unsupported("a camera raw file or only a thumbnail");
    reader->has_failed = false;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &reader->bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &reader->samples);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLEFORMAT, &reader->format);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &reader->compression);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_PLANARCONFIG, &reader->planes);
    reader->planes = reader->planes == PLANARCONFIG_SEPARATE ? reader->samples : 1;
    if (!TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &reader->photometric))
        reader->photometric = PHOTOMETRIC_MINISBLACK;
    return true;
}

static void close_tiff(Tiff *reader) {
    current = NULL;
    if (reader->tiff)
        TIFFClose(reader->tiff);
}

// The tags may lie anywhere, so only a size past the limit is refused from the file's start.
static bool check(PhotoFile *file) {
    Tiff reader = {.file = file};
    uint32_t width = 0, height = 0;
    const bool opened = open_first_page(&reader);
    if (opened) {
        TIFFGetField(reader.tiff, TIFFTAG_IMAGEWIDTH, &width);
        TIFFGetField(reader.tiff, TIFFTAG_IMAGELENGTH, &height);
    }
    close_tiff(&reader);
    const bool ok = opened && photo_set_size(file, width, height);
    file->wants_rest = ok || !opened;
    return ok;
}

// libtiff has put whole bytes in this machine's order. Other depths are packed from the highest bit.
static double read_sample(const Tiff *reader, const uint8_t *row, int64_t index) {
    const int bits = reader->bits;
    const bool is_signed = reader->format == SAMPLEFORMAT_INT;
    if (bits >= 16) {
        const NumberType type = {.kind = reader->format == SAMPLEFORMAT_IEEEFP ? NUMBER_FLOAT
                                         : is_signed                           ? NUMBER_SIGNED
                                                                               : NUMBER_UNSIGNED,
                                 .bytes = bits / 8};
        return number_at(type, row, index);
    }
    const int64_t first = index * bits / 8, end = divide_up((index + 1) * bits, 8);
    const int64_t value =
        big_endian(row + first, (int)(end - first)) >> (8 * end - (index + 1) * bits) & ((1 << bits) - 1);
    return (double)(is_signed && value >> (bits - 1) ? value - (1LL << bits) : value);
}

static void store_sample(const Tiff *reader, double value, const Picture *picture, int64_t index) {
    const PhotoFile *file = reader->file;
    const bool is_level = !file->keeps_values && reader->photometric != PHOTOMETRIC_PALETTE;
    if (is_level && reader->photometric == PHOTOMETRIC_MINISWHITE && index % picture->channels == 0)
        value = file->range[0] + file->range[1] - value;
    if (file->samples == SAMPLES_F32)
        ((float *)picture->values)[index] = (float)value;
    else if (file->samples == SAMPLES_U16)
        ((uint16_t *)picture->values)[index] = (uint16_t)value;
    else
        ((uint8_t *)picture->values)[index] =
            (uint8_t)(is_level ? value * UINT8_MAX / file->range[1] + 0.5 : value);
}

static void store_block(const Tiff *reader, const Block *block, const Picture *picture) {
    const int64_t count =
        min64(block->width, picture->width - block->left) * reader->samples / reader->planes;
    const bool is_plain = reader->planes == 1 && reader->bits == 8 && reader->file->samples == SAMPLES_U8 &&
                          reader->photometric != PHOTOMETRIC_MINISWHITE;
    for (int64_t y = 0; y < min64(block->height, picture->height - block->top); y++) {
        const uint8_t *row = block->data + y * block->row_bytes;
        const int64_t start =
            ((block->top + y) * picture->width + block->left) * reader->samples + block->plane;
        if (is_plain)
            memcpy((uint8_t *)picture->values + start, row, (size_t)count);
        for (int64_t i = 0; !is_plain && i < count; i++)
            store_sample(reader, read_sample(reader, row, i), picture, start + i * reader->planes);
    }
}

static bool read_block(const Tiff *reader, const Block *block, const Picture *picture) {
    TIFF *tiff = reader->tiff;
    const int64_t bytes = block->row_bytes * min64(block->height, picture->height - block->top);
    const tmsize_t read =
        TIFFIsTiled(tiff)
            ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, block->left, block->top, 0, block->plane),
                                  block->data, block->row_bytes * block->height)
            : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, block->top, block->plane), block->data,
                                   bytes);
    if (read < bytes || reader->has_failed)
        return refuse_unexplained(reader);
    store_block(reader, block, picture);
    return true;
}

static bool measure_blocks(const Tiff *reader, Block *block) {
    const PhotoFile *file = reader->file;
    TIFF *tiff = reader->tiff;
    *block = (Block){.width = (uint32_t)file->width};
    if (TIFFIsTiled(tiff)) {
        TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &block->width);
        TIFFGetField(tiff, TIFFTAG_TILELENGTH, &block->height);
    } else {
        TIFFGetFieldDefaulted(tiff, TIFFTAG_ROWSPERSTRIP, &block->height);
        block->height = (uint32_t)min64(block->height, file->height);
    }
    block->row_bytes = divide_up((int64_t)block->width * reader->samples / reader->planes * reader->bits, 8);
    const double pixels = (double)block->width * block->height;
    return (pixels > 0 && (pixels <= 2.0 * (double)(file->width * file->height) ||
                           (double)block->row_bytes * block->height <= MODEST_TILE_BYTES)) ||
           refuse_damaged("its tiles do not fit its size");
}

static bool read_blocks(const Tiff *reader, Block block, const Picture *picture) {
    block.data = calloc((size_t)block.row_bytes, block.height);
    bool ok = block.data || fail("out of memory");
    for (; ok && block.plane < reader->planes; block.plane++)
        for (block.top = 0; ok && block.top < (uint32_t)picture->height; block.top += block.height)
            for (block.left = 0; ok && block.left < (uint32_t)picture->width; block.left += block.width)
                ok = read_block(reader, &block, picture);
    free(block.data);
    return ok;
}

// Asking for the file's own orientation leaves the rows as they are stored.
static bool read_converted(const Tiff *reader, Picture *picture) {
    PhotoFile *file = reader->file;
    char reason[1024];
    if (!TIFFRGBAImageOK(reader->tiff, reason) || reader->samples > 4)
        return refuse_unsupported("in an unusual colour space");
    if (!photo_allocate(file, 4, picture))
        return false;
    uint32_t *pixels = picture->values;
    if (!TIFFReadRGBAImageOriented(reader->tiff, (uint32_t)file->width, (uint32_t)file->height, pixels,
                                   file->orientation, 1) ||
        reader->has_failed)
        return refuse_unexplained(reader);
    for (int64_t i = 0; i < file->width * file->height; i++)
        memcpy(pixels + i, (uint8_t[]){TIFFGetR(pixels[i]), TIFFGetG(pixels[i]), TIFFGetB(pixels[i]), 0}, 4);
    return true;
}

// Some programs write colours of 8 bits where the format asks for 16.
static bool read_palette(const Tiff *reader) {
    PhotoFile *file = reader->file;
    uint16_t *colours[3], all = 0;
    if (reader->samples != 1 || file->samples != SAMPLES_U8 ||
        !TIFFGetField(reader->tiff, TIFFTAG_COLORMAP, &colours[0], &colours[1], &colours[2]))
        return refuse_unsupported("indexed with alpha or with over 8 bits");
    file->palette_count = 1 << reader->bits;
    for (int i = 0; i < file->palette_count; i++)
        all |= colours[0][i] | colours[1][i] | colours[2][i];
    for (int i = 0; i < file->palette_count; i++)
        for (int channel = 0; channel < 4; channel++)
            file->palette[i][channel] =
                (uint8_t)(channel == 3 ? UINT8_MAX : colours[channel][i] >> (all >> 8 ? 8 : 0));
    return true;
}

static bool apply_palette(const PhotoFile *file, Picture *picture) {
    const Picture indices = *picture;
    const bool ok = photo_allocate(file, 3, picture);
    for (int64_t i = 0; ok && i < file->width * file->height; i++)
        memcpy((uint8_t *)picture->values + 3 * i, file->palette[((const uint8_t *)indices.values)[i]], 3);
    free(indices.values);
    return ok;
}

// Three bands of "grey" are colour, as GDAL writes it, and a band after the colours is alpha.
static bool describe_samples(const Tiff *reader) {
    PhotoFile *file = reader->file;
    const int bits = reader->bits;
    const bool is_float = reader->format == SAMPLEFORMAT_IEEEFP,
               is_signed = reader->format == SAMPLEFORMAT_INT;
    if (reader->samples > 4)
        return refuse(
            "it has %d bands, where a photo has at most colour and alpha; save such images as an array "
            "for data.type=npy",
            reader->samples);
    if (reader->format > SAMPLEFORMAT_VOID ||
        !(bits == 16 || bits == 32 || (is_float ? bits == 64 : bits > 0 && bits < 16)))
        return refuse("it has %d-bit or complex samples, which are not supported; " PHOTO_ADVICE, bits);
    uint16_t extras = 0, *kinds = NULL;
    TIFFGetFieldDefaulted(reader->tiff, TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    file->has_alpha = reader->samples % 2 == 0;
    file->is_premultiplied = extras && kinds[extras - 1] == EXTRASAMPLE_ASSOCALPHA;
    file->is_inverted = reader->photometric == PHOTOMETRIC_MINISWHITE;
    file->bits = bits;
    file->samples = is_float || is_signed || bits > 16 ? SAMPLES_F32 : bits > 8 ? SAMPLES_U16 : SAMPLES_U8;
    file->range[0] = is_signed ? -ldexp(1, bits - 1) : 0;
    file->range[1] = is_float ? 1 : file->range[0] + ldexp(1, bits) - 1;
    return true;
}

static bool read_page(Tiff *reader, Picture *picture) {
    PhotoFile *file = reader->file;
    uint16_t orientation = ORIENTATION_TOPLEFT;
    Block block;
    TIFFGetField(reader->tiff, TIFFTAG_ORIENTATION, &orientation);
    file->orientation = orientation;
    file->is_lossy = reader->compression == COMPRESSION_JPEG || reader->compression == COMPRESSION_OJPEG;
    if (!TIFFIsCODECConfigured(reader->compression))
        return refuse_unsupported("compressed in an unusual way");
    if (!measure_blocks(reader, &block))
        return false;
    if (reader->photometric > PHOTOMETRIC_PALETTE)
        return read_converted(reader, picture);
    const bool has_palette = reader->photometric == PHOTOMETRIC_PALETTE;
    return describe_samples(reader) && (!has_palette || read_palette(reader)) &&
           photo_allocate(file, reader->samples, picture) && read_blocks(reader, block, picture) &&
           (!has_palette || file->keeps_values || apply_palette(file, picture));
}

static bool decode(PhotoFile *file, Picture *picture) {
    Tiff reader = {.file = file};
    file->is_new = true;
    const bool ok = open_first_page(&reader) && read_page(&reader, picture);
    file->has_frames = ok && TIFFReadDirectory(reader.tiff) && skip_thumbnails(reader.tiff);
    close_tiff(&reader);
    return ok;
}

const PhotoFormat photo_tiff = {.name = "TIFF", .check = check, .decode = decode};
