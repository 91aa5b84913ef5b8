#include <stdlib.h>

#include "datasets/photos/photo_file.h"

enum { PIXELS_OFFSET = 10, FILE_HEADER_BYTES = 14, OS2_HEADER_BYTES = 12, WINDOWS_HEADER_BYTES = 40 };
enum { LONGEST_HEADER_BYTES = 124, PLAIN = 0, BIT_FIELDS = 3 };

// stb_image leaves colours past a short palette's end uninitialised. It takes the palette's length from
// where the pixels start, and is four colours short with an OS/2 header.
static void fill_palette(PhotoFile *file, int64_t header_bytes, int64_t pixels_at) {
    int64_t full = FILE_HEADER_BYTES + header_bytes + (header_bytes == OS2_HEADER_BYTES ? 260 * 3 : 256 * 4);
    if (pixels_at >= full)
        return;
    photo_insert(file, pixels_at, full - pixels_at);
    for (int i = 0; i < 4; i++)
        file->data[PIXELS_OFFSET + i] = (uint8_t)(full >> 8 * i);
}

static bool check(PhotoFile *file) {
    if (file->bytes < FILE_HEADER_BYTES + OS2_HEADER_BYTES)
        return refuse_cut(file);
    const uint8_t *header = file->data + FILE_HEADER_BYTES;
    int64_t header_bytes = little_endian(header, 4), pixels_at = little_endian(file->data + PIXELS_OFFSET, 4);
    bool os2 = header_bytes == OS2_HEADER_BYTES;
    if ((!os2 && header_bytes < WINDOWS_HEADER_BYTES) || header_bytes > LONGEST_HEADER_BYTES ||
        pixels_at < FILE_HEADER_BYTES + header_bytes)
        return refuse_damaged("its header is not valid");
    if (FILE_HEADER_BYTES + header_bytes > file->bytes)
        return refuse_cut(file);

    int side_bytes = os2 ? 2 : 4;
    int64_t height = (int32_t)little_endian(header + 4 + side_bytes, side_bytes); // negative: top row first
    int64_t bits = little_endian(header + 6 + 2 * side_bytes, 2);
    int64_t compression = os2 ? PLAIN : little_endian(header + 16, 4);
    if (!photo_set_size(file, little_endian(header + 4, side_bytes), llabs(height)))
        return false;
    if (compression != PLAIN && compression != BIT_FIELDS)
        return refuse_unsupported("compressed");
    if (bits != 1 && bits != 4 && bits != 8 && bits != 16 && bits != 24 && bits != 32)
        return refuse_damaged("its header is not valid");
    if (pixels_at + divide_up(file->width * bits, 32) * 4 * file->height > file->bytes)
        return refuse_cut(file);
    if (bits <= 8)
        fill_palette(file, header_bytes, pixels_at);
    file->channels = 3;
    return true;
}

const PhotoFormat photo_bmp = {"BMP", check, photo_decode_with_stb};
