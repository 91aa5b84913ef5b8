// JPEG, PNG, WebP, TIFF, GIF, BMP and binary PNM files, told apart by their content. Errors name the file.
// All of this is safe on several threads at once.
#pragma once

#include "datasets/photos/conversion.h"

// A photo's own size as it is shown, and how it was turned for that. It has no padding.
typedef struct {
    int32_t width, height;
    int64_t orientation; // as in EXIF; 0 where the file has none
} PhotoFrame;

typedef struct {
    PhotoFrame frame;
    uint64_t jpeg_hash; // of the coded picture, since JPEG decoders round differently; 0 for another format
    bool is_new;        // release 0.1.0 could not read it
    Traits traits;
} PhotoFacts;

typedef struct {
    int channels; // 1 or 3
    Conversion conversion;
    bool as_released; // asks for the pixels that release 0.1.0 saw, and no hash
} PhotoRequest;

// The photo as it looks, as bytes. `facts` must be zeroed.
bool photo_decode(const char *path, const PhotoRequest *request, Picture *picture, PhotoFacts *facts);

// The samples as they are stored, without scaling, palette or turning. `file` describes them, but has no
// data. The picture needs freeing either way.
bool photo_decode_values(const char *path, PhotoFile *file, Picture *stored);

// Pixel (y, x) of the upright photo is stored pixel `first + y * down + x * across`.
typedef struct {
    int width, height;
    int64_t first, down, across;
} Walk;

Walk upright_walk(const Picture *stored, int orientation);

void photo_free(Picture *picture);
