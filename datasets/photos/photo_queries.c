#include "datasets/photos/photo_queries.h"

#include "core/base/path.h"
#include "datasets/photos/prepared_photos.h"

// Through bytes, so that a photo gives the same values as it did in training.
static bool read_photo(const Queries *queries, const char *path, int place) {
    const Shape shape = queries->known->shape;
    const int64_t count = shape_count(shape);
    Pool pool = {0};
    Picture original = {0};
    uint8_t *bytes = POOL_NEW(&pool, uint8_t, count);
    float *input = queries->inputs + place * count;
    bool ok =
        bytes && photo_read_resized(path, queries->wants_masks,
                                    &(Picture){bytes, shape.dims[2], shape.dims[1], shape.dims[3], DTYPE_U8},
                                    &original);
    queries->items[place] = (Query){.width = original.width, original.height};
    for (int64_t i = 0; ok && i < count; i++)
        input[i] = (float)bytes[i] / 255;
    pool_free(&pool);
    return ok;
}

// `errors` has room for a batch; a kind of 0 is none.
static bool add_batch(Queries *queries, const PhotoFile *files, int count, Error *errors) {

#pragma omp parallel for schedule(dynamic) num_threads(queries->threads) if (count > 1)
    for (int i = 0; i < count; i++)
        errors[i] = read_photo(queries, files[i].path, i) ? (Error){0} : *error_last();
    for (int i = 0; i < count; i++) {
        *error_last() = errors[i];
        if (!queries_add(queries, files[i].path, !errors[i].kind))
            return false;
    }
    return queries_flush(queries);
}

static bool read_files(Queries *queries, const char *const *paths, int count) {
    Pool pool = {0};
    PhotoFiles found = {0};
    Error *errors = POOL_NEW(&pool, Error, queries->capacity);
    bool ok = errors != NULL;
    for (int i = 0; ok && i < count; i++)
        ok = path_is_folder(paths[i]) ? photos_find(&pool, paths[i], &found)
                                      : POOL_APPEND(&pool, found.files, found.count, (PhotoFile){paths[i]});
    for (int first = 0; ok && first < found.count; first += queries->capacity)
        ok = add_batch(queries, found.files + first, (int)min64(queries->capacity, found.count - first),
                       errors);
    pool_free(&pool);
    return ok;
}

static bool read_line(Queries *queries, char *line) {
    return queries_add(queries, line, *line ? read_photo(queries, line, 0) : refuse("the line is empty"));
}

const Asker photo_asker = {read_files, read_line};
