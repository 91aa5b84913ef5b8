#include "datasets/photos/prepared_photos.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/dictionary.h"
#include "core/base/machine.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "datasets/photos/decode.h"

bool photo_read_centre(const char *path, const Picture *crop) {
    Picture photo = {0};
    bool ok = photo_decode(path, crop->channels, &photo) &&
              picture_resize(&photo, box_in_centre(&photo, crop), crop);
    photo_free(&photo);
    return ok;
}

typedef struct {
    const char *folder;
    const PhotoFiles *files;
    PhotoOptions options;
    bool skips;
} Job;

// What an earlier entry holds, so that adding or mending one photo does not cost decoding the others.
typedef struct {
    const InputFile *file;
    StoredPhoto *photos;
    Dictionary states;
} Earlier;

// One photo on its way from a decoding thread to the file.
typedef struct {
    Pool pool;
    StoredPhoto stored;
    char *values; // NULL after an error
    Error error;
} Decoded;

static int64_t stored_bytes(const PhotoOptions *options, const StoredPhoto *stored) {
    const Picture *crop = &options->crop;
    return ((int64_t)crop->width * crop->height + (int64_t)stored->width * stored->height) * crop->channels;
}

// Random crops need a little more detail than the model sees, and nothing of a panorama's far ends.
static Box plan_whole(const Picture *photo, const Picture *crop, StoredPhoto *stored) {
    const double detail = 1.25, longest = 3;
    double shorter = fmin(photo->width, photo->height), scale = fmin(1, detail * crop->width / shorter);
    double width = fmin(photo->width, longest * shorter), height = fmin(photo->height, longest * shorter);
    stored->width = (int32_t)fmax(1, round(width * scale));
    stored->height = (int32_t)fmax(1, round(height * scale));
    return (Box){floor((photo->width - width) / 2), floor((photo->height - height) / 2), width, height};
}

static bool decode(const char *path, const PhotoOptions *options, Decoded *decoded) {
    Picture photo = {0}, crop = options->crop;
    if (!photo_decode(path, crop.channels, &photo))
        return false;
    Box box = options->keeps_whole ? plan_whole(&photo, &crop, &decoded->stored) : (Box){0};
    crop.values = decoded->values = POOL_NEW(&decoded->pool, char, stored_bytes(options, &decoded->stored));
    bool ok =
        crop.values && picture_resize(&photo, box_in_centre(&photo, &crop), &crop) &&
        (!options->keeps_whole ||
         picture_resize(&photo, box,
                        &(Picture){decoded->values + stored_bytes(options, &(StoredPhoto){0}),
                                   decoded->stored.width, decoded->stored.height, crop.channels, DTYPE_U8}));
    photo_free(&photo);
    return ok;
}

static void fetch_photo(const Job *job, const Earlier *earlier, const PhotoFile *file, Decoded *decoded) {
    int found = dictionary_find(&earlier->states, (const char *)&file->state, sizeof file->state);
    *decoded = (Decoded){.stored = found >= 0 ? earlier->photos[found] : (StoredPhoto){.state = file->state}};
    int64_t bytes = stored_bytes(&job->options, &decoded->stored);
    decoded->values = found >= 0 ? POOL_NEW(&decoded->pool, char, bytes) : NULL;
    if (found >= 0
            ? decoded->values && input_read(earlier->file, decoded->stored.offset, decoded->values, bytes)
            : decode(file->path, &job->options, decoded))
        return;
    decoded->values = NULL;
    decoded->error = *error_last();
}

static StoredPhoto *read_index(Pool *pool, const Prepared *cached, int64_t *count) {
    *count = json_integer_value(json_object_get(cached->details, "photos"));
    StoredPhoto *photos = POOL_NEW(pool, StoredPhoto, *count);
    int64_t bytes = *count * (int64_t)sizeof *photos;
    return photos && input_read(&cached->file, cached->file.bytes - bytes, photos, bytes) ? photos : NULL;
}

static bool index_earlier(Pool *pool, const Prepared *cached, Earlier *earlier) {
    int64_t count = 0;
    *earlier = (Earlier){&cached->file, read_index(pool, cached, &count)};
    for (const StoredPhoto *photo = earlier->photos; photo && photo < earlier->photos + count; photo++) {
        const char *key = (const char *)&photo->state;
        if (photo->offset < 0 || dictionary_find(&earlier->states, key, sizeof photo->state) >= 0)
            continue;
        if (!dictionary_add(pool, &earlier->states, key, sizeof photo->state))
            return false;
        earlier->photos[earlier->states.count - 1] = *photo;
    }
    return earlier->photos != NULL;
}

static bool store(Preparation *out, const PhotoOptions *options, const Decoded *decoded,
                  StoredPhoto *stored) {
    *stored = decoded->stored;
    stored->offset = decoded->values ? out->file.bytes : -1;
    if (decoded->values)
        return preparation_append(out, decoded->values, stored_bytes(options, stored));
    *error_last() = decoded->error;
    return problems_add(&out->problems);
}

// An unreadable photo does not stop the others from being kept, unless it is an error. The index holds the
// files' states, so it stays out of the digest.
static bool prepare(Preparation *out, const void *context) {
    const Job *job = context;
    const int count = job->files->count, threads = machine_threads(), round = (int)min64(16L * threads, 256);
    Pool pool = {0};
    Earlier earlier = {0};
    StoredPhoto *index = POOL_NEW(&pool, StoredPhoto, count);
    Decoded *decoded = POOL_NEW(&pool, Decoded, round);
    bool ok = index && decoded && (!out->earlier || index_earlier(&pool, out->earlier, &earlier));
    for (int first = 0; ok && first < count && (job->skips || !out->problems.count); first += round) {
        int some = (int)min64(round, count - first);
#pragma omp parallel for schedule(dynamic) num_threads(threads)
        for (int i = 0; i < some; i++)
            fetch_photo(job, &earlier, &job->files->files[first + i], &decoded[i]);
        for (int i = 0; i < some; i++) {
            ok = ok && store(out, &job->options, &decoded[i], &index[first + i]);
            pool_free(&decoded[i].pool);
        }
        notice_count("decoding photos", first, count);
    }
    notice_count("decoding photos", count, count);
    out->details = json_pack("{s:i}", "photos", count);
    ok = ok && (out->details || fail("out of memory")) &&
         atomic_append(&out->file, index, count * (int64_t)sizeof *index);
    pool_free(&pool);
    return ok;
}

bool photos_prepare(Pool *pool, const char *folder, const PhotoFiles *files, PhotoOptions options,
                    Problems *problems, PreparedPhotos *prepared) {
    Hash state;
    hash_start(&state);
    for (const PhotoFile *file = files->files; file < files->files + files->count; file++) {
        hash_add(&state, file->path, strlen(file->path) + 1);
        hash_add(&state, &file->state, sizeof file->state);
    }
    int how[] = {options.crop.width, options.crop.height, options.crop.channels, options.keeps_whole};
    CacheKey key = {"photos 1", folder, hash_of(how, sizeof how), hash_value(&state)};
    if (!cache_open(&key, prepare, &(Job){folder, files, options, problems->skips}, problems,
                    &prepared->cached))
        return false;
    prepared->photos = read_index(pool, &prepared->cached, &(int64_t){0});
    return prepared->photos != NULL;
}
