// JPEG, PNG, GIF, BMP and binary PNM files, told apart by their content.
#pragma once

#include "datasets/common/picture.h"

// The photo as it looks, as bytes with 1 or 3 channels. Errors name the file. Safe on several threads at
// once.
bool photo_decode(const char *path, int channels, Picture *picture);

// JPEG decoders round differently, so a JPEG's pixels cannot say whether it is the same photo.
typedef struct {
    bool with_stb; // asks for the pixels that release 0.1.0 saw, and no hash
    uint64_t hash; // receives that of a JPEG's coded picture, or 0 for another format
} JpegIdentity;

bool photo_decode_and_identify(const char *path, int channels, JpegIdentity *jpeg, Picture *picture);

void photo_free(Picture *picture);
