#include "datasets/photos/photo_queries.h"

#include "core/base/path.h"
#include "datasets/photos/mask.h"
#include "datasets/photos/prepared_photos.h"

typedef struct {
    const char *path, *place;
} Photo;

typedef struct {
    Photo *photos;
    int count;
} Photos;

// Through bytes, so that a photo gives the same values as it did in training.
static bool read_photo(const Queries *queries, Photo photo, int item) {
    const Shape shape = queries->known->fields->shape;
    const int64_t count = shape_count(shape);
    Pool pool = {0};
    Picture original = {0};
    uint8_t *bytes = POOL_NEW(&pool, uint8_t, count);
    float *input = queries->records + item * count;
    bool ok =
        bytes && photo_read_resized(photo.path, queries->wants_masks,
                                    &(Picture){bytes, shape.dims[2], shape.dims[1], shape.dims[3], DTYPE_U8},
                                    &original);
    queries->items[item] = (Query){.photo = {original.width, original.height, photo.place}};
    for (int64_t i = 0; ok && i < count; i++)
        input[i] = (float)bytes[i] / 255;
    pool_free(&pool);
    return ok;
}

// `errors` has room for a batch; a kind of 0 is none.
static bool add_batch(Queries *queries, const Photo *files, int count, Error *errors) {
#pragma omp parallel for schedule(dynamic) num_threads(queries->threads) if (count > 1)
    for (int i = 0; i < count; i++)
        errors[i] = read_photo(queries, files[i], i) ? (Error){0} : *error_last();
    for (int i = 0; i < count; i++) {
        *error_last() = errors[i];
        if (!queries_add(queries, files[i].path, !errors[i].kind))
            return false;
    }
    return queries_flush(queries);
}

// Masks that were predicted into the folder are not photos.
static bool list_folder(Pool *pool, const Queries *queries, const char *folder, Photos *list) {
    FoundPhotos found = {0};
    bool ok = photos_find(pool, folder, &found);
    for (int i = 0; ok && i < found.count; i++) {
        Photo photo = {found.files[i].path, photo_inner_path(folder, &found.files[i])};
        ok = (queries->wants_masks && mask_is_predicted(photo.path)) ||
             POOL_APPEND(pool, list->photos, list->count, photo);
    }
    return ok;
}

static bool read_files(Queries *queries, const char *const *paths, int count) {
    Pool pool = {0};
    Photos found = {0};
    Error *errors = POOL_NEW(&pool, Error, queries->capacity);
    bool ok = errors != NULL;
    for (int i = 0; ok && i < count; i++)
        ok = path_is_folder(paths[i])
                 ? list_folder(&pool, queries, paths[i], &found)
                 : POOL_APPEND(&pool, found.photos, found.count, ((Photo){paths[i], path_name(paths[i])}));
    for (int first = 0; ok && first < found.count; first += queries->capacity)
        ok = add_batch(queries, found.photos + first, (int)min64(queries->capacity, found.count - first),
                       errors);
    pool_free(&pool);
    return ok;
}

static bool read_line(Queries *queries, char *line) {
    return queries_add(queries, line,
                       *line ? read_photo(queries, (Photo){line, path_name(line)}, 0)
                             : refuse("the line is empty"));
}

const QueryReader photo_queries = {read_files, read_line};
