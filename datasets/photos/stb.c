// BMP and GIF, through stb_image. It takes a cut file for a whole one and trusts what it reads, so each check
// proves that the file is whole, and edits what stb_image would get wrong.
#include <stdlib.h>
#include <string.h>

#include "datasets/photos/photo_file.h"

static _Thread_local bool out_of_memory;

// Zeroed, because stb_image reads what a damaged file left unwritten.
__attribute__((unused)) static void *allocate(size_t bytes) {
    void *block = calloc(bytes, 1);
    out_of_memory |= !block;
    return block;
}

#define STBI_MALLOC allocate
#define STBI_REALLOC realloc // only for animations
#define STBI_FREE free
#define STBI_ASSERT(condition) ((void)0)
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#define STBI_ONLY_JPEG // for photo_jpeg_with_stb
#define STBI_NO_FAILURE_STRINGS
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#ifdef __aarch64__
#define STBI_NEON // SSE2 needs no asking
#endif
#ifndef __clang_analyzer__ // its findings in stb_image are not ours to mend
#define STB_IMAGE_IMPLEMENTATION
#endif
#include <stb/stb_image.h>

bool photo_decode_with_stb(PhotoFile *file, Picture *picture) {
    out_of_memory = false;
    *picture = (Picture){.dtype = DTYPE_U8};
    picture->values = stbi_load_from_memory(file->data, (int)file->bytes, &picture->width, &picture->height,
                                            &picture->channels, file->channels);
    if (!picture->values)
        return out_of_memory ? fail("out of memory") : refuse_damaged("its pixels do not decode");
    if (file->channels)
        picture->channels = file->channels;
    return true;
}

enum { PIXELS_OFFSET = 10, FILE_HEADER_BYTES = 14, OS2_HEADER_BYTES = 12, WINDOWS_HEADER_BYTES = 40 };
enum { LONGEST_HEADER_BYTES = 124, PLAIN = 0, BIT_FIELDS = 3 };

// stb_image leaves colours past a short palette's end uninitialised. It takes the palette's length from
// where the pixels start, and is four colours short with an OS/2 header.
static void fill_palette(PhotoFile *file, int64_t header_bytes, int64_t pixels_at) {
    int64_t full = FILE_HEADER_BYTES + header_bytes + (header_bytes == OS2_HEADER_BYTES ? 260 * 3 : 256 * 4);
    if (pixels_at >= full)
        return;
    const int64_t gap = full - pixels_at;
    file->data = memmove(file->data - gap, file->data, (size_t)pixels_at);
    file->bytes += gap;
    memset(file->data + pixels_at, 0, (size_t)gap);
    for (int i = 0; i < 4; i++)
        file->data[PIXELS_OFFSET + i] = (uint8_t)(full >> 8 * i);
}

static bool check_bmp(PhotoFile *file) {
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
    file->has_alpha = bits == 16 || bits == 32; // stb_image makes it opaque where the file has none
    file->channels = file->has_alpha ? 4 : 3;
    return true;
}

const PhotoFormat photo_bmp = {.name = "BMP", .check = check_bmp, .decode = photo_decode_with_stb};

enum { GIF_HEADER_BYTES = 13, SCREEN_FLAGS = 10, BACKGROUND = 11, FRAME_HEADER_BYTES = 10 };
enum { EXTENSION = 0x21, FRAME = 0x2c, TRAILER = 0x3b, GRAPHIC_CONTROL = 0xf9, TRANSPARENT_BIT = 1 };
// A small frame may lie on a larger screen, so a screen of modest size needs no data at all.
enum { BEST_LZW_RATIO = 4096, MODEST_PIXELS = 1 << 22 };

static int palette_bytes(int flags) {
    return flags & 0x80 ? 3 * (2 << (flags & 7)) : 0;
}

// Past a chain of pieces that each start with their length. That is past the end, in a cut file.
static int64_t skip_pieces(const PhotoFile *file, int64_t at) {
    while (at < file->bytes && file->data[at])
        at += 1 + file->data[at];
    return at + 1;
}

static bool check_blocks(PhotoFile *file, int64_t at) {
    while (at < file->bytes && file->data[at] != TRAILER) {
        uint8_t *block = file->data + at;
        if (block[0] == EXTENSION) {
            if (at + 3 < file->bytes && block[1] == GRAPHIC_CONTROL && block[2] == 4 && !file->frame_pixels) {
                file->control_at = block[3] & TRANSPARENT_BIT ? at + 3 : 0;
                block[3] &= ~TRANSPARENT_BIT;
            }
            at = skip_pieces(file, at + 2);
        } else if (block[0] == FRAME) {
            if (at + FRAME_HEADER_BYTES > file->bytes)
                return refuse_cut(file);
            file->has_frames = file->frame_pixels > 0;
            if (!file->frame_pixels)
                file->frame_pixels = little_endian(block + 5, 2) * little_endian(block + 7, 2);
            if (!file->frame_pixels)
                return refuse_damaged("its first frame is empty");
            at = skip_pieces(file, at + FRAME_HEADER_BYTES + palette_bytes(block[9]) + 1);
        } else
            at++;
    }
    return at < file->bytes || refuse_cut(file);
}

static bool check_gif(PhotoFile *file) {
    if (file->bytes < GIF_HEADER_BYTES)
        return refuse_cut(file);
    if (!photo_set_size(file, little_endian(file->data + 6, 2), little_endian(file->data + 8, 2)) ||
        !check_blocks(file, GIF_HEADER_BYTES + palette_bytes(file->data[SCREEN_FLAGS])))
        return false;
    if (file->width * file->height > max64(MODEST_PIXELS, file->bytes * BEST_LZW_RATIO))
        return refuse_damaged("it holds too little data for its size");
    file->data[BACKGROUND] = 0; // stb_image then leaves the pixels that it does not draw transparent
    file->channels = 4;
    file->has_alpha = true;
    return true;
}

static bool add_transparency(PhotoFile *file, const Picture *opaque) {
    Picture clear;
    file->data[file->control_at] |= TRANSPARENT_BIT;
    if (!photo_decode_with_stb(file, &clear))
        return false;
    for (int64_t i = 3; i < 4L * clear.width * clear.height; i += 4)
        ((uint8_t *)opaque->values)[i] = ((const uint8_t *)clear.values)[i];
    free(clear.values);
    return true;
}

// stb_image does not draw transparent pixels, so only an opaque frame shows their colour, and whether it is
// whole.
static bool decode_gif(PhotoFile *file, Picture *picture) {
    if (!photo_decode_with_stb(file, picture))
        return false;
    const uint8_t *pixels = picture->values;
    int64_t drawn = 0;
    for (int64_t i = 0; i < (int64_t)picture->width * picture->height; i++)
        drawn += pixels[4 * i + 3] != 0;
    return (drawn >= file->frame_pixels || refuse_damaged("its first frame is cut short")) &&
           (!file->control_at || add_transparency(file, picture));
}

const PhotoFormat photo_gif = {.name = "GIF", .check = check_gif, .decode = decode_gif};
