#include "datasets/photos/photo_file.h"

enum { HEADER_BYTES = 13, SCREEN_FLAGS = 10, BACKGROUND = 11, FRAME_HEADER_BYTES = 10 };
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
            // Alpha is dropped, so transparent pixels show their palette's colour.
            if (at + 3 < file->bytes && block[1] == GRAPHIC_CONTROL && block[2] == 4)
                block[3] &= ~TRANSPARENT_BIT;
            at = skip_pieces(file, at + 2);
        } else if (block[0] == FRAME) {
            if (at + FRAME_HEADER_BYTES > file->bytes)
                return refuse_cut(file);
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

static bool check(PhotoFile *file) {
    if (file->bytes < HEADER_BYTES)
        return refuse_cut(file);
    if (!photo_set_size(file, little_endian(file->data + 6, 2), little_endian(file->data + 8, 2)) ||
        !check_blocks(file, HEADER_BYTES + palette_bytes(file->data[SCREEN_FLAGS])))
        return false;
    if (file->width * file->height > max64(MODEST_PIXELS, file->bytes * BEST_LZW_RATIO))
        return refuse_damaged("it holds too little data for its size");
    file->data[BACKGROUND] = 0; // stb_image then leaves the pixels that it does not draw transparent
    file->channels = 4;
    return true;
}

static bool decode(PhotoFile *file, Picture *picture) {
    if (!photo_decode_with_stb(file, picture))
        return false;
    const uint8_t *pixels = picture->values;
    int64_t drawn = 0;
    for (int64_t i = 0; i < (int64_t)picture->width * picture->height; i++)
        drawn += pixels[4 * i + 3] != 0;
    return drawn >= file->frame_pixels || refuse_damaged("its first frame is cut short");
}

const PhotoFormat photo_gif = {"GIF", check, decode};
