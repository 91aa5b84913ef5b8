// What the types of data that read photos share: their keys, and the photos of a Source.
#pragma once

#include "datasets/photos/prepared_photos.h"

// The first member of each such type's settings.
typedef struct {
    Conversion conversion;
    int size[2]; // height and width
    int channels;
} PhotoSettings;

OptionReader read_photo_channels; // int: 1 or 3

// clang-format off
#define PHOTO_OPTIONS(usual_size, size_help)                                                            \
    {OPTION(PhotoSettings, size, read_int_pair), usual_size, size_help, .min = 1, .max = 8192},         \
    {OPTION(PhotoSettings, channels, read_photo_channels), "3", "3 for colour, or 1 for grey", .min = 1, \
     .max = 3, .forms = FORM_INT}
// clang-format on

static inline Shape photo_shape(const PhotoSettings *settings) {
    return (Shape)DIMS(1, settings->size[0], settings->size[1], settings->channels);
}

// The input of a source for this request, whose options start with PhotoSettings.
Field photo_field(const SourceRequest *request);
PhotoOptions photo_options(const SourceRequest *request);

// The first member of such a source. Its prepared photos are moved up, to be one for each record.
typedef struct {
    Source source;
    PreparedPhotos prepared;
} PhotoSource;

// The first field of these records. `to` may be NULL.
bool photo_source_read(const Source *source, Range records, void *to);

// As DataType's `find_whole`, and Source's `name_record` and `close`.
WholeImage photo_source_find_whole(const Source *source, int64_t record);
bool photo_source_name(const Source *source, int64_t record, Pool *pool, SampleName *name);
void photo_source_close(Source *source);

// Whether a file could be decoded. With `shapes_only` none is tried, and all count.
static inline bool photo_is_usable(const PhotoSource *own, int file) {
    return !own->prepared.photos || own->prepared.photos[file].offset >= 0;
}

// Makes a file the next record. Files must come in their order.
void photo_source_add(PhotoSource *own, int file);

// Gives the source its digest and state, once it has its records.
void photo_source_seal(PhotoSource *own, uint64_t digest_of_targets);

static inline uint64_t digest_of_pair(uint64_t photos, uint64_t targets) {
    return hash_of((uint64_t[]){photos, targets}, 2 * sizeof(uint64_t)) | 1;
}
