// Photos that have been decoded and resized once, into the cache.
#pragma once

#include "core/config/option.h"
#include "datasets/cache/cache.h"
#include "datasets/common/picture.h"
#include "datasets/photos/folder.h"

typedef struct {
    int64_t offset;        // of its centre crop, which the whole photo follows; -1 where it is unreadable
    uint64_t state;        // of its file
    int32_t width, height; // of the whole photo, where that is kept
} StoredPhoto;

typedef struct {
    Picture crop; // the size of each, without values
    bool keeps_whole;
    int threads;
    const char
        *masks;    // their folder, if any; a photo is then stretched, and follows its mask's 16-bit values
    bool with_stb; // makes the entry as release 0.1.0 did
} PhotoOptions;

typedef struct {
    Prepared cached;
    StoredPhoto *photos; // one for each file
    // What it was prepared from:
    const char *folder;
    FoundPhotos files;
    PhotoOptions options;
} PreparedPhotos;

// `prepared->cached` needs closing either way.
bool photos_prepare(Pool *pool, const char *folder, const FoundPhotos *files, PhotoOptions options,
                    Problems *problems, PreparedPhotos *prepared);

// The digest that release 0.1.0 gave these photos, which is of stb_image's pixels. Unless the cache still has
// that release's entry, it takes decoding them again.
bool photos_former_digest(const PreparedPhotos *prepared, uint64_t *digest);

// Fills `to` with all of the photo or, unless it `stretches`, with as much of its middle as fits. `*original`
// gets the photo's own size.
bool photo_read_resized(const char *path, bool stretches, const Picture *to, Picture *original);

OptionReader read_photo_channels; // int: 1 or 3
