#include "datasets/photos/prepared_photos.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/dictionary.h"
#include "core/base/json.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "datasets/photos/photo_notes.h"

static bool resize(const Picture *photo, const Conversion *conversion, const Picture *to, Traits *traits) {
    enum { FAINT = 2, CLEAR = 32 }; // contrasts
    const bool stretches = conversion->resize == RESIZE_STRETCH;
    const Box box =
        stretches ? (Box){.width = photo->width, .height = photo->height} : box_in_centre(photo, to);
    if (!picture_resize(photo, box, to))
        return false;
    traits_set(traits, TRAIT_LONG, 2.01 * box.width * box.height < (double)photo->width * photo->height);
    traits_set(traits, TRAIT_FLAT_CROP,
               to->width > 1 && picture_contrast(to) < FAINT && picture_contrast(photo) >= CLEAR);
    return true;
}

static bool read_resized(const char *path, const PhotoRequest *request, const Picture *to, Picture *original,
                         PhotoFacts *facts) {
    Picture photo = {0};
    bool ok = photo_decode(path, request, &photo, facts) &&
              resize(&photo, &request->conversion, to, &facts->traits);
    *original = (Picture){.width = photo.width, .height = photo.height};
    photo_free(&photo);
    return ok;
}

bool photo_read_resized(const char *path, const Conversion *conversion, const Picture *to, Picture *original,
                        Traits *traits) {
    PhotoFacts facts = {0};
    const bool ok = read_resized(path, &(PhotoRequest){.channels = to->channels, .conversion = *conversion},
                                 to, original, &facts);
    *traits = facts.traits;
    return ok;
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

// What comes before each photo's values, except in an entry of release 0.1.0. It has no padding.
typedef struct {
    uint64_t jpeg_hash;
    Traits traits;
    int32_t legend_count;
    PhotoFrame frame;
} Heading;

// One photo on its way from a decoding thread to the file.
typedef struct {
    Pool pool;
    StoredPhoto stored;
    Heading heading;
    LegendEntry *legend;
    char *values; // NULL after an error
    Error error;
} Decoded;

static int64_t mask_bytes(const PhotoOptions *options) {
    return options->masks ? 2L * options->crop.width * options->crop.height : 0;
}

static int64_t heading_bytes(const PhotoOptions *options) {
    return options->as_released ? 0 : sizeof(Heading);
}

static PhotoRequest request_of(const PhotoOptions *options) {
    return (PhotoRequest){.channels = options->crop.channels,
                          .conversion = options->conversion,
                          .as_released = options->as_released};
}

static int64_t stored_bytes(const PhotoOptions *options, const StoredPhoto *stored) {
    const Picture *crop = &options->crop;
    return ((int64_t)crop->width * crop->height + (int64_t)stored->width * stored->height) * crop->channels +
           mask_bytes(options);
}

// Random crops need a little more detail than the model sees, and nothing of a panorama's far ends.
static Box plan_whole(const Picture *photo, const PhotoOptions *options, StoredPhoto *stored) {
    const Picture *crop = &options->crop;
    const double detail = WHOLE_DETAIL, longest = 3;
    if (options->conversion.resize == RESIZE_STRETCH) {
        const double enlarged =
            fmin(detail, fmax((double)photo->width / crop->width, (double)photo->height / crop->height));
        stored->width = (int32_t)fmax(1, round(enlarged * crop->width));
        stored->height = (int32_t)fmax(1, round(enlarged * crop->height));
        return (Box){.width = photo->width, .height = photo->height};
    }
    const double scale = fmin(
                     1, fmax(detail * crop->width / photo->width, detail * crop->height / photo->height)),
                 width = fmin(photo->width, ceil(longest * photo->height * crop->width / crop->height)),
                 height = fmin(photo->height, ceil(longest * photo->width * crop->height / crop->width));
    stored->width = (int32_t)fmax(1, round(width * scale));
    stored->height = (int32_t)fmax(1, round(height * scale));
    return (Box){floor((photo->width - width) / 2), floor((photo->height - height) / 2), width, height};
}

static bool decode(const char *path, const PhotoOptions *options, Decoded *decoded, PhotoFacts *facts) {
    const PhotoRequest request = request_of(options);
    Picture photo = {0}, crop = options->crop;
    if (!photo_decode(path, &request, &photo, facts))
        return false;
    Box box = options->keeps_whole ? plan_whole(&photo, options, &decoded->stored) : (Box){0};
    crop.values = decoded->values = POOL_NEW(&decoded->pool, char, stored_bytes(options, &decoded->stored));
    bool ok =
        crop.values && resize(&photo, &options->conversion, &crop, &facts->traits) &&
        (!options->keeps_whole ||
         picture_resize(&photo, box,
                        &(Picture){decoded->values + stored_bytes(options, &(StoredPhoto){0}),
                                   decoded->stored.width, decoded->stored.height, crop.channels, DTYPE_U8}));
    photo_free(&photo);
    return ok;
}

// A mask may have been saved at another scale, but not in another shape.
static bool decode_with_mask(const FoundPhoto *file, const PhotoOptions *options, Decoded *decoded,
                             PhotoFacts *facts) {
    const PhotoRequest request = request_of(options);
    Picture photo, to = options->crop;
    decoded->values = POOL_NEW(&decoded->pool, char, stored_bytes(options, &decoded->stored));
    if (!decoded->values)
        return false;
    Mask mask = {.rows = to.height, .columns = to.width, .places = (void *)decoded->values};
    to.values = decoded->values + mask_bytes(options);
    if (!read_resized(file->path, &request, &to, &photo, facts) ||
        !mask_read(&decoded->pool, file->mask, &mask))
        return false;
    const bool has_colours = legend_has_colours(mask.legend, mask.legend_count);
    if (has_colours && options->refuses_colours)
        return refuse("the mask %s has colours but no palette, and data.mask_classes is values", file->mask);
    facts->is_new |= has_colours || !mask.is_png;
    decoded->legend = mask.legend;
    decoded->heading.legend_count = mask.legend_count;
    return same_proportions(photo.width, photo.height, mask.width, mask.height) ||
           refuse("%s is %dx%d as it is shown, but its mask %s is %dx%d", file->path, photo.width,
                  photo.height, file->mask, mask.width, mask.height);
}

static LegendEntry *read_legend(Pool *pool, const InputFile *file, const PhotoOptions *options,
                                const StoredPhoto *photo, Heading *heading) {
    if (!input_read(file, photo->offset - heading_bytes(options), heading, heading_bytes(options)))
        return NULL;
    LegendEntry *legend = POOL_NEW(pool, LegendEntry, heading->legend_count);
    return legend && input_read(file, photo->offset + stored_bytes(options, photo), legend,
                                heading->legend_count * (int64_t)sizeof *legend)
               ? legend
               : NULL;
}

LegendEntry *photos_read_legend(Pool *pool, const PreparedPhotos *prepared, const StoredPhoto *photo,
                                int *count) {
    Heading heading = {0};
    LegendEntry *legend = read_legend(pool, &prepared->cached.file, &prepared->options, photo, &heading);
    *count = legend ? heading.legend_count : 0;
    return legend;
}

bool photos_read_frame(const PreparedPhotos *prepared, const StoredPhoto *photo, PhotoFrame *frame) {
    return input_read(&prepared->cached.file,
                      photo->offset - (int64_t)(sizeof(Heading) - offsetof(Heading, frame)), frame,
                      sizeof *frame);
}

static bool read_earlier(const Earlier *earlier, const PhotoOptions *options, Decoded *decoded) {
    const int64_t bytes = stored_bytes(options, &decoded->stored);
    decoded->values = POOL_NEW(&decoded->pool, char, bytes);
    decoded->legend =
        read_legend(&decoded->pool, earlier->file, options, &decoded->stored, &decoded->heading);
    return decoded->values && decoded->legend &&
           input_read(earlier->file, decoded->stored.offset, decoded->values, bytes);
}

static bool decode_anew(const FoundPhoto *file, const PhotoOptions *options, Decoded *decoded) {
    PhotoFacts facts = {0};
    const bool ok = file->mask ? decode_with_mask(file, options, decoded, &facts)
                               : decode(file->path, options, decoded, &facts);
    decoded->heading.jpeg_hash = facts.jpeg_hash;
    decoded->heading.traits = facts.traits;
    decoded->heading.frame = facts.frame;
    return ok && (!facts.is_new || !options->refuses_new ||
                  refuse("release 0.1.0, which began this run, could not read %s%s", file->path,
                         file->mask ? " or its mask" : ""));
}

static void fetch_photo(const Job *job, const Earlier *earlier, const FoundPhoto *file, Decoded *decoded) {
    int found = earlier->photos
                    ? dictionary_find(&earlier->states, (const char *)&file->state, sizeof file->state)
                    : -1;
    *decoded = (Decoded){.stored = found >= 0 ? earlier->photos[found] : (StoredPhoto){.state = file->state}};
    if (found >= 0 ? read_earlier(earlier, &job->options, decoded)
                   : decode_anew(file, &job->options, decoded))
        return;
    decoded->values = NULL;
    decoded->error = *error_last();
}

static StoredPhoto *read_index(Pool *pool, const Prepared *cached, int64_t *count) {
    *count = json_integer_at(cached->details, "photos");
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
    Hash wholes, legends;
    bool differs_from_release;
    TraitTally tally;
} Writer;

// A JPEG counts by its hash and the sizes that it was given, so the digest is the same with any decoder.
static void add_to_digest(Hash *digest, const PhotoOptions *options, const Decoded *decoded, const void *mask,
                          const StoredPhoto *part) {
    const Picture *crop = &options->crop;
    const int sizes[] = {crop->width, crop->height, crop->channels, part->width, part->height};
    hash_add(digest, mask, (size_t)mask_bytes(options));
    if (decoded->heading.jpeg_hash) {
        hash_add(digest, &decoded->heading.jpeg_hash, sizeof decoded->heading.jpeg_hash);
        hash_add(digest, sizes, sizeof sizes);
    } else
        hash_add(digest, decoded->values + mask_bytes(options),
                 (size_t)(stored_bytes(options, part) - mask_bytes(options)));
}

// Digests, and the entries of release 0.1.0, hold a mask as its values.
static void *mask_values(Writer *writer, Decoded *decoded) {
    const int64_t bytes = mask_bytes(&writer->job->options);
    if (!decoded->heading.legend_count)
        return decoded->values;
    uint16_t *values = pool_copy(&decoded->pool, decoded->values, (size_t)bytes);
    hash_add(&writer->legends, decoded->values, (size_t)bytes);
    for (int i = 0; i < decoded->heading.legend_count; i++)
        hash_add(&writer->legends, &decoded->legend[i].value, sizeof(MaskValue));
    for (int64_t i = 0; values && i < bytes / 2; i++)
        values[i] = decoded->legend[values[i]].value.value;
    return values;
}

static bool store(Writer *writer, Decoded *decoded, int number, StoredPhoto *stored) {
    const PhotoOptions *options = &writer->job->options;
    const Heading *heading = &decoded->heading;
    Preparation *out = writer->out;
    *stored = decoded->stored;
    stored->offset = decoded->values ? out->file.bytes + heading_bytes(options) : -1;
    if (!decoded->values) {
        *error_last() = decoded->error;
        return problems_add(&out->problems);
    }
    const void *mask = mask_values(writer, decoded);
    if (!mask)
        return false;
    add_to_digest(&writer->centres, options, decoded, mask, &(StoredPhoto){0});
    add_to_digest(&writer->wholes, options, decoded, mask, stored);
    writer->differs_from_release |= heading->jpeg_hash || heading->traits.found >> TRAIT_TRANSPARENT & 1;
    tally_add(&writer->tally, &heading->traits, number);
    if (options->as_released) {
        memmove(decoded->values, mask, (size_t)mask_bytes(options));
        return preparation_append(out, decoded->values, stored_bytes(options, stored));
    }
    return preparation_append_aside(out, heading, sizeof *heading) &&
           preparation_append(out, decoded->values, stored_bytes(options, stored)) &&
           (!decoded->legend ||
            preparation_append(out, decoded->legend, heading->legend_count * (int64_t)sizeof(LegendEntry)));
}

// Even where an unreadable photo is an error the others are decoded and kept, so that the next run only has
// to read what was mended. The index holds the files' states, so it stays out of the digest.
static bool prepare(Preparation *out, const void *context) {
    enum { WORTH_A_WARNING = 1000 }; // photos still to decode
    const Job *job = context;
    Writer writer = {out, job};
    hash_start(&writer.centres);
    hash_start(&writer.wholes);
    hash_start(&writer.legends);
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
            ok = ok && store(&writer, &decoded[i], first + i, &index[first + i]);
            pool_free(&decoded[i].pool);
        }
        if (ok && !job->skips && !had_problems && out->problems.count && count - first > WORTH_A_WARNING)
            note("this will be an error once the other photos are decoded: %s", out->problems.messages[0]);
        notice_count("decoding photos", first, count);
    }
    notice_count("decoding photos", count, count);
    out->details = json_pack(
        "{s:i, s:I, s:I, s:I, s:b, s:o}", "photos", count, "centres", (json_int_t)hash_value(&writer.centres),
        "wholes", (json_int_t)hash_value(&writer.wholes), "legends", (json_int_t)hash_value(&writer.legends),
        "differs_from_release", writer.differs_from_release, "traits", tally_to_json(&writer.tally));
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

static uint64_t hash_options(const PhotoOptions *options, bool keeps_whole) {
    const Conversion *conversion = &options->conversion;
    const int sizes[] = {options->crop.width, options->crop.height, options->crop.channels, keeps_whole};
    const double how[] = {conversion->range[0],
                          conversion->range[1],
                          conversion->background,
                          conversion->frames == FRAMES_ERROR,
                          conversion->resize == RESIZE_STRETCH,
                          options->refuses_colours,
                          options->refuses_new};
    return hash_of(sizes, sizeof sizes) + (options->as_released ? 0 : hash_of(how, sizeof how));
}

static void note_traits(const PreparedPhotos *prepared) {
    const TraitTally tally = tally_from_json(json_object_get(prepared->cached.details, "traits"));
    const char *examples[TRAIT_COUNT];
    for (int trait = 0; trait < TRAIT_COUNT; trait++)
        examples[trait] =
            prepared->files.count
                ? prepared->files.files[clamp64(tally.examples[trait], 0, prepared->files.count - 1)].path
                : "";
    tally_note(&tally, &prepared->options.conversion, examples);
    if (conversion_has_range(&prepared->options.conversion) && !tally.counts[TRAIT_DEEP])
        note("data.range changes nothing in %s, where no photo has over 8 bits", prepared->folder);
}

bool photos_prepare(Pool *pool, const char *folder, const FoundPhotos *files, PhotoOptions options,
                    Problems *problems, PreparedPhotos *prepared) {
    enum { USUAL_WHOLE = 2 }; // in crops
    Job job = {files, options, problems->skips};
    *prepared = (PreparedPhotos){.folder = folder, .files = *files, .options = options};
    const char *photos = options.as_released ? "photos 2" : "photos 5",
               *masks = options.as_released ? "masks 2" : "masks 5";
    CacheKey key = {.kind = options.masks ? masks : photos,
                    .path = folder,
                    .options = hash_options(&options, true),
                    .state = folder_state(folder, files),
                    .paired_path = options.masks ? options.masks : options.chosen_by};
    job.options.keeps_whole |= cache_has(&key); // that entry has the centres too
    key.options = hash_options(&options, job.options.keeps_whole);
    key.bytes =
        files->count * stored_bytes(&options, &(StoredPhoto){0}) * (1 + USUAL_WHOLE * options.keeps_whole);
    if (!cache_open(&key, prepare, &job, problems, &prepared->cached))
        return false;
    const json_t *digest =
        json_object_get(prepared->cached.details, options.keeps_whole ? "wholes" : "centres");
    if (digest) // release 0.1.0 has no "wholes": the entry's own digest, which is odd, stands for them
        prepared->cached.digest = (uint64_t)json_integer_value(digest) | options.keeps_whole;
    if (!options.as_released)
        note_traits(prepared);
    prepared->photos = read_index(pool, &prepared->cached, &(int64_t){0});
    prepared->file_of = POOL_NEW(pool, int, files->count);
    return prepared->photos && prepared->file_of;
}

uint64_t photos_legend_digest(const PreparedPhotos *prepared) {
    return (uint64_t)json_integer_at(prepared->cached.details, "legends");
}

bool photos_former_digest(const PreparedPhotos *prepared, uint64_t *digest) {
    *digest = prepared->cached.digest;
    if (!json_flag_at(prepared->cached.details, "differs_from_release"))
        return true;
    Pool pool = {0};
    Problems problems = {.pool = &pool, .skips = true};
    PreparedPhotos former;
    PhotoOptions options = prepared->options;
    options.as_released = options.refuses_new = true;
    bool ok = photos_prepare(&pool, prepared->folder, &prepared->files, options, &problems, &former);
    // A photo that only one of the decoders reads makes it other data.
    if (ok && problems.count == json_integer_at(prepared->cached.description, "problem_count"))
        *digest = former.cached.digest;
    prepared_close(&former.cached);
    pool_free(&pool);
    return ok;
}
