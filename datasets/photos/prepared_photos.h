// Photos that have been decoded and resized once, into the cache.
#pragma once

#include "datasets/cache.h"
#include "datasets/photos/folder.h"
#include "datasets/picture.h"

typedef struct {
    int64_t offset;        // of its centre crop, which the whole photo follows; -1 where it is unreadable
    uint64_t state;        // of its file
    int32_t width, height; // of the whole photo, where that is kept
} StoredPhoto;

typedef struct {
    Picture crop; // the size of each, without values
    bool keeps_whole;
} PhotoOptions;

typedef struct {
    Prepared cached;
    StoredPhoto *photos; // one for each file
} PreparedPhotos;

// `prepared->cached` needs closing either way.
bool photos_prepare(Pool *pool, const char *folder, const PhotoFiles *files, PhotoOptions options,
                    Problems *problems, PreparedPhotos *prepared);

// Fills `crop` from the middle of the photo, resized so that it just fits.
bool photo_read_centre(const char *path, const Picture *crop);
