#include "datasets/photos/prepared_photos.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/dictionary.h"
#include "core/base/json.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "datasets/photos/decode.h"
#include "datasets/photos/mask.h"

bool read_photo_channels(const Option *option, Node *node, void *value) {
    bool is_number = read_int(option, node, value);
    if (!is_number && error_last()->kind == ERROR_SYSTEM)
        return false;
    return (is_number && (*(int *)value == 1 || *(int *)value == 3)) ||
           node_refuse(node, "expected 1 for grey or 3 for colour, but found %s", node_describe(node).text);
}

static bool read_resized(const char *path, bool stretches, JpegIdentity *jpeg, const Picture *to,
                         Picture *original) {
    Picture photo = {0};
    bool ok = photo_decode_and_identify(path, to->channels, jpeg, &photo) &&
              picture_resize(
                  &photo, stretches ? (Box){0, 0, photo.width, photo.height} : box_in_centre(&photo, to), to);
    *original = (Picture){NULL, photo.width, photo.height};
    photo_free(&photo);
    return ok;
}

bool photo_read_resized(const char *path, bool stretches, const Picture *to, Picture *original) {
    return read_resized(path, stretches, &(JpegIdentity){0}, to, original);
}

typedef struct {
    const FoundPhotos *files;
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
    JpegIdentity jpeg;
    char *values; // NULL after an error
    Error error;
} Decoded;

static int64_t mask_bytes(const PhotoOptions *options) {
    return options->masks ? 2L * options->crop.width * options->crop.height : 0;
}

// Each photo's values follow its JpegIdentity's hash.
static int64_t hash_bytes(const PhotoOptions *options) {
    return options->with_stb ? 0 : sizeof(uint64_t);
}

static int64_t stored_bytes(const PhotoOptions *options, const StoredPhoto *stored) {
    const Picture *crop = &options->crop;
    return ((int64_t)crop->width * crop->height + (int64_t)stored->width * stored->height) * crop->channels +
           mask_bytes(options);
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
    if (!photo_decode_and_identify(path, crop.channels, &decoded->jpeg, &photo))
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

// A mask may have been saved at another scale, but not in another shape.
static bool decode_with_mask(const FoundPhoto *file, const PhotoOptions *options, Decoded *decoded) {
    Picture photo, to = options->crop;
    decoded->values = POOL_NEW(&decoded->pool, char, stored_bytes(options, &decoded->stored));
    if (!decoded->values)
        return false;
    Mask mask = {.values = (void *)decoded->values, to.width};
    to.values = mask.values + (int64_t)to.width * to.height;
    if (!read_resized(file->path, true, &decoded->jpeg, &to, &photo) || !mask_read(file->mask, &mask))
        return false;
    double wider = (double)photo.width * mask.height / photo.height / mask.width;
    return fabs(wider - 1) <=
               0.01 + 1 / fmin(fmin(mask.width, mask.height), fmin(photo.width, photo.height)) ||
           refuse("%s is %dx%d as it is shown, but its mask %s is %dx%d", file->path, photo.width,
                  photo.height, file->mask, mask.width, mask.height);
}

static bool read_earlier(const Earlier *earlier, const PhotoOptions *options, Decoded *decoded) {
    const int64_t offset = decoded->stored.offset, bytes = stored_bytes(options, &decoded->stored);
    decoded->values = POOL_NEW(&decoded->pool, char, bytes);
    return decoded->values &&
           input_read(earlier->file, offset - hash_bytes(options), &decoded->jpeg.hash,
                      hash_bytes(options)) &&
           input_read(earlier->file, offset, decoded->values, bytes);
}

static void fetch_photo(const Job *job, const Earlier *earlier, const FoundPhoto *file, Decoded *decoded) {
    int found = earlier->photos
                    ? dictionary_find(&earlier->states, (const char *)&file->state, sizeof file->state)
                    : -1;
    *decoded = (Decoded){.stored = found >= 0 ? earlier->photos[found] : (StoredPhoto){.state = file->state},
                         .jpeg.with_stb = job->options.with_stb};
    if (found >= 0   ? read_earlier(earlier, &job->options, decoded)
        : file->mask ? decode_with_mask(file, &job->options, decoded)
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

typedef struct {
    Preparation *out;
    const Job *job;
    Hash centres; // all that matters where the whole photos are not wanted
    Hash wholes;
    bool has_jpegs;
    uint64_t mask_values[(1 << 16) / 64]; // a bit for each that has been seen
} Writer;

// A JPEG counts by its hash and the sizes that it was given, so the digest is the same with any decoder.
static void add_to_digest(Hash *digest, const PhotoOptions *options, const Decoded *decoded,
                          const StoredPhoto *part) {
    const Picture *crop = &options->crop;
    const int sizes[] = {crop->width, crop->height, crop->channels, part->width, part->height};
    hash_add(digest, decoded->values,
             (size_t)(decoded->jpeg.hash ? mask_bytes(options) : stored_bytes(options, part)));
    if (!decoded->jpeg.hash)
        return;
    hash_add(digest, &decoded->jpeg.hash, sizeof decoded->jpeg.hash);
    hash_add(digest, sizes, sizeof sizes);
}

static bool store(Writer *writer, const Decoded *decoded, StoredPhoto *stored) {
    const PhotoOptions *options = &writer->job->options;
    Preparation *out = writer->out;
    *stored = decoded->stored;
    stored->offset = decoded->values ? out->file.bytes + hash_bytes(options) : -1;
    if (!decoded->values) {
        *error_last() = decoded->error;
        return problems_add(&out->problems);
    }
    const uint16_t *mask = (const void *)decoded->values;
    for (int i = 0; options->masks && i < options->crop.width * options->crop.height; i++)
        writer->mask_values[mask[i] / 64] |= (uint64_t)1 << mask[i] % 64;
    add_to_digest(&writer->centres, options, decoded, &(StoredPhoto){0});
    add_to_digest(&writer->wholes, options, decoded, stored);
    writer->has_jpegs |= decoded->jpeg.hash != 0;
    return preparation_append_aside(out, &decoded->jpeg.hash, hash_bytes(options)) &&
           preparation_append(out, decoded->values, stored_bytes(options, stored));
}

static json_t *list_mask_values(const Writer *writer) {
    json_t *values = json_array();
    for (int value = 0; value <= UINT16_MAX; value++)
        if (writer->mask_values[value / 64] >> value % 64 & 1)
            values = json_with_item(values, json_integer(value));
    return values;
}

// Even where an unreadable photo is an error the others are decoded and kept, so that the next run only has
// to read what was mended. The index holds the files' states, so it stays out of the digest.
static bool prepare(Preparation *out, const void *context) {
    enum { WORTH_A_WARNING = 1000 }; // photos still to decode
    const Job *job = context;
    Writer writer = {out, job};
    hash_start(&writer.centres);
    hash_start(&writer.wholes);
    const int count = job->files->count, threads = job->options.threads,
              round = (int)min64(16L * threads, 256);
    Pool pool = {0};
    Earlier earlier = {0};
    StoredPhoto *index = POOL_NEW(&pool, StoredPhoto, count);
    Decoded *decoded = POOL_NEW(&pool, Decoded, round);
    bool ok = index && decoded && (!out->earlier || index_earlier(&pool, out->earlier, &earlier));
    for (int first = 0; ok && first < count; first += round) {
        bool had_problems = out->problems.count > 0;
        int some = (int)min64(round, count - first);
#pragma omp parallel for schedule(dynamic) num_threads(threads)
        for (int i = 0; i < some; i++)
            fetch_photo(job, &earlier, &job->files->files[first + i], &decoded[i]);
        for (int i = 0; i < some; i++) {
            ok = ok && store(&writer, &decoded[i], &index[first + i]);
            pool_free(&decoded[i].pool);
        }
        if (ok && !job->skips && !had_problems && out->problems.count && count - first > WORTH_A_WARNING)
            note("this will be an error once the other photos are decoded: %s", out->problems.messages[0]);
        notice_count("decoding photos", first, count);
    }
    notice_count("decoding photos", count, count);
    out->details =
        json_pack("{s:i, s:I, s:I, s:b, s:o}", "photos", count, "centres",
                  (json_int_t)hash_value(&writer.centres), "wholes", (json_int_t)hash_value(&writer.wholes),
                  "has_jpegs", writer.has_jpegs, "mask_values", list_mask_values(&writer));
    out->went_through = true;
    ok = ok && (out->details || fail("out of memory")) &&
         preparation_append_aside(out, index, count * (int64_t)sizeof *index);
    pool_free(&pool);
    return ok;
}

static uint64_t folder_state(const char *folder, const FoundPhotos *files) {
    Hash state;
    hash_start(&state);
    for (const FoundPhoto *file = files->files; file < files->files + files->count; file++) {
        const char *inner = photo_inner_path(folder, file);
        hash_add(&state, inner, strlen(inner) + 1);
        hash_add(&state, &file->state, sizeof file->state);
    }
    return hash_value(&state);
}

static uint64_t hash_options(const Picture *crop, bool keeps_whole) {
    int how[] = {crop->width, crop->height, crop->channels, keeps_whole};
    return hash_of(how, sizeof how);
}

bool photos_prepare(Pool *pool, const char *folder, const FoundPhotos *files, PhotoOptions options,
                    Problems *problems, PreparedPhotos *prepared) {
    enum { USUAL_WHOLE = 2 }; // in crops
    Job job = {files, options, problems->skips};
    *prepared = (PreparedPhotos){.folder = folder, .files = *files, .options = options};
    const char *photos = options.with_stb ? "photos 2" : "photos 3",
               *masks = options.with_stb ? "masks 2" : "masks 3";
    CacheKey key = {options.masks ? masks : photos, folder, hash_options(&options.crop, true),
                    folder_state(folder, files), .paired_path = options.masks};
    job.options.keeps_whole |= cache_has(&key); // that entry has the centres too
    key.options = hash_options(&options.crop, job.options.keeps_whole);
    key.bytes =
        files->count * stored_bytes(&options, &(StoredPhoto){0}) * (1 + USUAL_WHOLE * options.keeps_whole);
    if (!cache_open(&key, prepare, &job, problems, &prepared->cached))
        return false;
    const json_t *digest =
        json_object_get(prepared->cached.details, options.keeps_whole ? "wholes" : "centres");
    if (digest) // release 0.1.0 has no "wholes": the entry's own digest, which is odd, stands for them
        prepared->cached.digest = (uint64_t)json_integer_value(digest) | options.keeps_whole;
    prepared->photos = read_index(pool, &prepared->cached, &(int64_t){0});
    return prepared->photos != NULL;
}

bool photos_former_digest(const PreparedPhotos *prepared, uint64_t *digest) {
    *digest = prepared->cached.digest;
    if (!json_is_true(json_object_get(prepared->cached.details, "has_jpegs")))
        return true;
    Pool pool = {0};
    Problems problems = {.pool = &pool, .skips = true};
    PreparedPhotos former;
    PhotoOptions options = prepared->options;
    options.with_stb = true;
    bool ok = photos_prepare(&pool, prepared->folder, &prepared->files, options, &problems, &former);
    // A photo that only one of the decoders reads makes it other data.
    if (ok &&
        problems.count == json_integer_value(json_object_get(prepared->cached.description, "problem_count")))
        *digest = former.cached.digest;
    prepared_close(&former.cached);
    pool_free(&pool);
    return ok;
}
