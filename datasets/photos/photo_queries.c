#include "datasets/photos/photo_queries.h"

#include "core/base/path.h"
#include "datasets/photos/photo_notes.h"
#include "datasets/photos/predicted_png.h"
#include "datasets/photos/prepared_photos.h"

typedef struct {
    const char *path, *place;
} Photo;

typedef struct {
    Photo *photos;
    int count;
} Photos;

typedef struct {
    Error error; // a kind of 0 is none
    Traits traits;
} Outcome;

// A model that was trained on arrays has no such settings.
static Conversion conversion_of(const Queries *queries) {
    Conversion conversion = queries->options ? *(const Conversion *)queries->options : (Conversion){0};
    conversion.resize = queries->locates ? RESIZE_STRETCH : conversion.resize;
    return conversion;
}

// Through bytes, so that a photo gives the same values as it did in training.
static bool read_photo(const Queries *queries, Photo photo, int item, Traits *traits) {
    const Conversion conversion = conversion_of(queries);
    const Shape shape = queries->known->fields->shape;
    const int64_t count = shape_count(shape);
    Pool pool = {0};
    Picture original = {0};
    uint8_t *bytes = POOL_NEW(&pool, uint8_t, count);
    float *input = queries->records + item * count;
    bool ok =
        bytes && photo_read_resized(photo.path, &conversion,
                                    &(Picture){bytes, shape.dims[2], shape.dims[1], shape.dims[3], DTYPE_U8},
                                    &original, traits);
    queries->items[item] = (Query){.photo = {original.width, original.height, photo.place}};
    for (int64_t i = 0; ok && i < count; i++)
        input[i] = (float)bytes[i] / 255;
    pool_free(&pool);
    return ok;
}

// `outcomes` has room for a batch.
static bool add_batch(Queries *queries, const Photos *list, int first, Outcome *outcomes, TraitTally *tally) {
    const Photo *files = list->photos + first;
    const int count = (int)min64(queries->capacity, list->count - first);
#pragma omp parallel for schedule(dynamic) num_threads(queries->threads) if (count > 1)
    for (int i = 0; i < count; i++)
        outcomes[i].error =
            read_photo(queries, files[i], i, &outcomes[i].traits) ? (Error){0} : *error_last();
    for (int i = 0; i < count; i++) {
        *error_last() = outcomes[i].error;
        if (!outcomes[i].error.kind)
            tally_add(tally, &outcomes[i].traits, first + i);
        if (!queries_add(queries, files[i].path, !outcomes[i].error.kind))
            return false;
    }
    return queries_flush(queries);
}

static void note_traits(const Queries *queries, const TraitTally *tally, const Photo *photos) {
    const Conversion conversion = conversion_of(queries);
    const char *examples[TRAIT_COUNT];
    for (int trait = 0; trait < TRAIT_COUNT; trait++)
        examples[trait] = photos[tally->examples[trait]].path;
    tally_note(tally, &conversion, examples);
}

// Masks and drawings that were predicted into the folder are not photos.
static bool list_folder(Pool *pool, const Queries *queries, const char *folder, Photos *list) {
    FoundPhotos found = {0};
    bool ok = photos_find(pool, folder, &found);
    for (int i = 0; ok && i < found.count; i++) {
        Photo photo = {found.files[i].path, photo_inner_path(folder, &found.files[i])};
        ok = (queries->locates && is_predicted_png(photo.path)) ||
             POOL_APPEND(pool, list->photos, list->count, photo);
    }
    return ok;
}

static bool read_files(Queries *queries, const char *const *paths, int count) {
    Pool pool = {0};
    Photos found = {0};
    TraitTally tally = {0};
    Outcome *outcomes = POOL_NEW(&pool, Outcome, queries->capacity);
    bool ok = outcomes != NULL;
    for (int i = 0; ok && i < count; i++)
        ok = path_is_folder(paths[i])
                 ? list_folder(&pool, queries, paths[i], &found)
                 : POOL_APPEND(&pool, found.photos, found.count, ((Photo){paths[i], path_name(paths[i])}));
    for (int first = 0; ok && first < found.count; first += queries->capacity)
        ok = add_batch(queries, &found, first, outcomes, &tally);
    if (ok && found.count)
        note_traits(queries, &tally, found.photos);
    pool_free(&pool);
    return ok;
}

// The state has a bit for each trait that has been noted, so a long stream gets each note once.
static bool read_line(Queries *queries, char *line) {
    const char *path = pool_text(&queries->pool, line);
    if (!path)
        return false;
    const Photo photo = {.path = path, .place = path_name(path)};
    uint32_t *seen = queries->state;
    Traits traits = {0};
    TraitTally tally = {0};
    const bool read =
        *path ? read_photo(queries, photo, queries->count, &traits) : refuse("the line is empty");
    if (read) {
        traits.found &= ~*seen | 1U << TRAIT_DEEP;
        *seen |= traits.found;
        tally_add(&tally, &traits, 0);
        note_traits(queries, &tally, &photo);
    }
    return queries_add(queries, path, read);
}

const QueryReader photo_queries = {
    .read_files = read_files, .read_line = read_line, .state_size = sizeof(uint32_t)};
