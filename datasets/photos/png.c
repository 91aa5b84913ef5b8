#include <string.h>
#include <zlib.h>

#include "datasets/photos/exif.h"
#include "datasets/photos/photo_file.h"

// A chunk is its length, its type, its body, and a checksum of the type and body.
enum { SIGNATURE_BYTES = 8, CHUNK_OVERHEAD = 12, HEADER_BYTES = 13, PALETTE_BYTES = 256 * 3 };
enum { AFTER_HEADER = SIGNATURE_BYTES + CHUNK_OVERHEAD + HEADER_BYTES };
enum { COLOUR_PALETTE = 3, OPTIONAL_BIT = 0x20, BEST_DEFLATE_RATIO = 1032 };

static bool is_type(const uint8_t *chunk, const char *type) {
    return !memcmp(chunk + 4, type, 4);
}

// 0 where PNG has no such pixels.
static int bits_per_pixel(int depth, int colour) {
    static const int channels[] = {1, 0, 3, 1, 2, 0, 4};
    if (colour >= COUNT_OF(channels) || depth > 16 || (depth & (depth - 1)))
        return 0;
    return channels[colour] > 1 && depth < 8 ? 0 : channels[colour] * depth;
}

static bool check_chunks(PhotoFile *file, int64_t *compressed_bytes, bool *has_palette) {
    for (int64_t at = SIGNATURE_BYTES, length = 0;; at += CHUNK_OVERHEAD + length) {
        uint8_t *chunk = file->data + at;
        if (at + CHUNK_OVERHEAD > file->bytes)
            return refuse_cut(file);
        length = big_endian(chunk, 4);
        if (at + CHUNK_OVERHEAD + length > file->bytes)
            return refuse_cut(file);
        if (is_type(chunk, "IEND"))
            return true;
        if (!(chunk[4] & OPTIONAL_BIT) &&
            (int64_t)crc32(0, chunk + 4, (uInt)length + 4) != big_endian(chunk + 8 + length, 4))
            return refuse_damaged("a checksum is wrong");
        if (is_type(chunk, "IDAT"))
            *compressed_bytes += length;
        *has_palette |= is_type(chunk, "PLTE");
        if (is_type(chunk, "eXIf") && !file->orientation)
            file->orientation = exif_orientation(chunk + 8, length);
        // Hidden from stb_image: transparency is dropped anyway, and empty data has it copy to NULL.
        if (is_type(chunk, "tRNS") || (is_type(chunk, "IDAT") && length == 0))
            memset(chunk + 4, 'x', 4);
    }
}

// stb_image leaves colours past a short palette's end uninitialised, unless a full palette came first.
static void insert_black_palette(PhotoFile *file) {
    static const uint8_t start[] = {0, 0, PALETTE_BYTES >> 8, 0, 'P', 'L', 'T', 'E'};
    memcpy(photo_insert(file, AFTER_HEADER, CHUNK_OVERHEAD + PALETTE_BYTES), start, sizeof start);
}

static bool check(PhotoFile *file) {
    if (file->bytes < AFTER_HEADER)
        return refuse_cut(file);
    const uint8_t *chunk = file->data + SIGNATURE_BYTES, *header = chunk + 8;
    if (is_type(chunk, "CgBI"))
        return refuse_unsupported("in Apple's CgBI variant");
    int colour = header[9], bits = bits_per_pixel(header[8], colour);
    if (!is_type(chunk, "IHDR") || big_endian(chunk, 4) != HEADER_BYTES || !bits)
        return refuse_damaged("its header is not valid");
    int64_t compressed_bytes = 0;
    bool has_palette = false;
    if (!photo_set_size(file, big_endian(header, 4), big_endian(header + 4, 4)) ||
        !check_chunks(file, &compressed_bytes, &has_palette))
        return false;
    if (file->width * file->height * bits > compressed_bytes * BEST_DEFLATE_RATIO * 8)
        return refuse_damaged("it holds too little data for its size");
    if (colour != COLOUR_PALETTE)
        return true;
    if (!has_palette)
        return refuse_damaged("it has no palette");
    insert_black_palette(file);
    return true;
}

const PhotoFormat photo_png = {"PNG", check, photo_decode_with_stb};
