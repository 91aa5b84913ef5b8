// Photos that have been decoded and resized once, into the cache.
#pragma once

#include "datasets/cache/cache.h"
#include "datasets/common/data_type.h"
#include "datasets/photos/decode.h"
#include "datasets/photos/folder.h"
#include "datasets/photos/mask.h"

typedef struct {
    int64_t offset;        // of its centre crop, which the whole photo follows; -1 where it is unreadable
    uint64_t state;        // of its file
    int32_t width, height; // of the whole photo, where that is kept
} StoredPhoto;

typedef struct {
    Picture crop; // the size of each, without values
    Conversion conversion;
    bool keeps_whole;
    int threads;
    const char *masks;     // their folder, if any; a photo then lies between its mask's places and legend
    const char *chosen_by; // the file that picks them from their folder, so that each choice has its own
                           // entry; may be NULL
    bool as_released;      // makes the entry as release 0.1.0 did
    bool refuses_colours;  // in masks without a palette
    bool refuses_new;      // what release 0.1.0 could not read
} PhotoOptions;

static inline bool is_released_run(const SourceRequest *request) {
    const Schema *model = request->known ? request->known : request->resumed;
    return model && !model->fields->codec.all_formats;
}

// Such a run has split the samples that it could read, so it has to go on without the others.
static inline bool keeps_released_samples(const SourceRequest *request) {
    return is_released_run(request) && request->is_training && request->problems->skips;
}

typedef struct {
    Prepared cached;
    StoredPhoto *photos; // one for each file
    int *file_of;        // each of those, which photos_move_up changes
    // What it was prepared from:
    const char *folder;
    FoundPhotos files;
    PhotoOptions options;
} PreparedPhotos;

// Notes say what the photos lose in conversion. `prepared->cached` needs closing either way.
bool photos_prepare(Pool *pool, const char *folder, const FoundPhotos *files, PhotoOptions options,
                    Problems *problems, PreparedPhotos *prepared);

// Makes a file's photo that of a record. Files must come in their order.
static inline void photos_move_up(PreparedPhotos *prepared, int file, int64_t record) {
    prepared->photos[record] = prepared->photos[file];
    prepared->file_of[record] = file;
}

// The digest that release 0.1.0 gave these photos, which is of stb_image's pixels, without alpha. Unless the
// cache still has that release's entry, it takes decoding them again.
bool photos_former_digest(const PreparedPhotos *prepared, uint64_t *digest);

// The legend of a photo's mask, in the pool.
LegendEntry *photos_read_legend(Pool *pool, const PreparedPhotos *prepared, const StoredPhoto *photo,
                                int *count);

bool photos_read_frame(const PreparedPhotos *prepared, const StoredPhoto *photo, PhotoFrame *frame);

// Of the masks' colours. The entry's own digest covers only their values.
uint64_t photos_legend_digest(const PreparedPhotos *prepared);

// Fills `to` as training sees the photo. `*original` gets the photo's own size.
bool photo_read_resized(const char *path, const Conversion *conversion, const Picture *to, Picture *original,
                        Traits *traits);
