#include "cmd/predict/masks.h"

#include <math.h>
#include <string.h>

#include "core/base/hash.h"
#include "core/base/path.h"
#include "datasets/cache/cache.h"
#include "datasets/photos/mask_png.h"

typedef struct {
    const Query *query;
    const float *probabilities;
    int side, classes;
    float *line; // [side, classes]: the probabilities along one row of the photo
} Enlargement;

// The two places, of `side`, around the middle of a pixel, and the share of the second.
static float neighbours(int pixel, int pixels, int side, int64_t places[2]) {
    double at = fmin(fmax((pixel + 0.5) * side / pixels - 0.5, 0), side - 1);
    places[0] = (int64_t)at;
    places[1] = min64(places[0] + 1, side - 1);
    return (float)(at - floor(at));
}

// Mixing probabilities, rather than repeating classes, gives outlines without steps.
static void make_row(const void *context, int y, uint16_t *row) {
    const Enlargement *mask = context;
    const int64_t classes = mask->classes, size = mask->side * classes;
    int64_t rows[2], columns[2];
    const float down = neighbours(y, mask->query->photo.height, mask->side, rows);
    for (int64_t i = 0; i < size; i++)
        mask->line[i] = (1 - down) * mask->probabilities[rows[0] * size + i] +
                        down * mask->probabilities[rows[1] * size + i];
    for (int x = 0; x < mask->query->photo.width; x++) {
        float across = neighbours(x, mask->query->photo.width, mask->side, columns), best = -1;
        for (int64_t k = 0; k < classes; k++) {
            float probability = (1 - across) * mask->line[columns[0] * classes + k] +
                                across * mask->line[columns[1] * classes + k];
            row[x] = probability > best ? (uint16_t)k : row[x];
            best = fmaxf(best, probability);
        }
    }
}

static const char *mask_path(const MaskWriter *writer, Pool *pool, const char *place) {
    const char *ending = strrchr(path_name(place), '.');
    return pool_format(pool, "%s%s%.*s.png", writer->folder, ends_with(writer->folder, "/") ? "" : "/",
                       (int)(ending ? (size_t)(ending - place) : strlen(place)), place);
}

static bool check_apart(Pool *pool, const Node *place, const char *path, const char *photo) {
    const Node *masks = place ? node_get(place, "masks") : NULL;
    if (!masks || masks->kind != NODE_SCALAR)
        return true;
    const char *folder = cache_original(pool, masks->text);
    const char *real = folder ? cache_original(pool, path) : NULL;
    return real &&
           (!starts_with(real, folder) || real[strlen(folder)] != '/' ||
            refuse("the mask of %s would overwrite %s, which is among the data's masks; choose another --out",
                   photo, path));
}

// Only an earlier prediction is replaced, and not one that has since been trained on.
static bool check_free(const MaskWriter *writer, Pool *pool, const char *path, const char *photo) {
    const Node *data = writer->data;
    if (!path_exists(path))
        return true;
    if (path_is_same(path, photo))
        return refuse("the mask of %s would overwrite it; choose another --out", photo);
    if (!check_apart(pool, data, path, photo) || !check_apart(pool, node_get(data, "val"), path, photo) ||
        !check_apart(pool, node_get(data, "test"), path, photo))
        return false;
    return mask_is_predicted(path) ||
           refuse(
               "the mask of %s would overwrite %s, which is not an earlier prediction; choose another --out",
               photo, path);
}

// A photo may be asked about again.
static bool claim_path(MaskWriter *writer, Pool *pool, const char *path, const char *photo) {
    const char *real = cache_original(pool, photo);
    if (!real || !check_free(writer, pool, path, photo))
        return false;
    const uint64_t owner = hash_of(real, strlen(real));
    int found = dictionary_find(&writer->written, path, strlen(path)), count = writer->written.count;
    if (found < 0)
        return POOL_APPEND(&writer->pool, writer->owners, count, owner) &&
               dictionary_add(&writer->pool, &writer->written, path, strlen(path));
    if (writer->owners[found] != owner && path_exists(path))
        return refuse(
            "the mask of %s would overwrite another photo's, %s; rename one, or give the folder above both",
            photo, path);
    writer->owners[found] = owner;
    return true;
}

const char *mask_writer_add(MaskWriter *writer, Pool *pool, const Query *query, const float *probabilities) {
    const Names *classes = &writer->mask->codec.names;
    const int side = writer->mask->shape.dims[1];
    const char *path = mask_path(writer, pool, query->photo.place),
               *folder = path ? path_folder(pool, path) : NULL;
    const Enlargement mask = {.query = query,
                              .probabilities = probabilities,
                              .side = side,
                              .classes = classes->count,
                              .line = POOL_NEW(pool, float, (int64_t)side * classes->count)};
    bool ok = folder && mask.line && claim_path(writer, pool, path, query->name) && folder_create(folder) &&
              mask_write(path, &(PredictedMask){.width = query->photo.width,
                                                .height = query->photo.height,
                                                .codec = &writer->mask->codec,
                                                .make_row = make_row,
                                                .context = &mask});
    return ok ? path : NULL;
}
