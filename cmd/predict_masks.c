#include "cmd/predict_masks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/base/path.h"
#include "datasets/photos/mask.h"

typedef struct {
    const Query *query;
    const float *probabilities;
    int side, classes;
    const uint16_t *values; // by class
    float *line;            // [side, classes]: the probabilities along one row of the photo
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
    const float down = neighbours(y, mask->query->height, mask->side, rows);
    for (int64_t i = 0; i < size; i++)
        mask->line[i] = (1 - down) * mask->probabilities[rows[0] * size + i] +
                        down * mask->probabilities[rows[1] * size + i];
    for (int x = 0; x < mask->query->width; x++) {
        float across = neighbours(x, mask->query->width, mask->side, columns), best = -1;
        for (int64_t k = 0; k < classes; k++) {
            float probability = (1 - across) * mask->line[columns[0] * classes + k] +
                                across * mask->line[columns[1] * classes + k];
            row[x] = probability > best ? mask->values[k] : row[x];
            best = fmaxf(best, probability);
        }
    }
}

static const char *mask_path(const MaskWriter *writer, Pool *pool, const char *photo) {
    const char *inner = path_name(photo), *ending = strrchr(inner, '.');
    for (int i = 0; i < writer->input_count; i++) {
        size_t length = strlen(writer->inputs[i]);
        if (starts_with(photo, writer->inputs[i]) && photo[length] &&
            (photo[length] == '/' || photo[length - 1] == '/'))
            inner = photo + length + strspn(photo + length, "/");
    }
    return pool_format(pool, "%s/%.*s.png", writer->folder,
                       (int)(ending ? (size_t)(ending - inner) : strlen(inner)), inner);
}

static bool claim_path(MaskWriter *writer, const char *path, const char *photo) {
    struct stat target, input;
    if (stat(path, &target) == 0 && stat(photo, &input) == 0 && target.st_dev == input.st_dev &&
        target.st_ino == input.st_ino)
        return refuse("the mask of %s would overwrite it; choose another --out", photo);
    if (dictionary_find(&writer->written, path, strlen(path)) >= 0)
        return refuse(
            "the mask of %s would overwrite another's, %s; predict them apart, or give the folder above both",
            photo, path);
    return !writer->input_count || dictionary_add(&writer->pool, &writer->written, path, strlen(path));
}

const char *mask_writer_add(MaskWriter *writer, Pool *pool, const Query *query, const float *probabilities) {
    const Classes *classes = &writer->known->classes;
    const int side = writer->known->shape.dims[1];
    const char *path = mask_path(writer, pool, query->name), *folder = path ? path_folder(pool, path) : NULL;
    uint16_t *values = POOL_NEW(pool, uint16_t, classes->count), largest = 0;
    Enlargement mask = {query,          probabilities, side,
                        classes->count, values,        POOL_NEW(pool, float, (int64_t)side * classes->count)};
    for (int k = 0; values && k < classes->count; k++) {
        values[k] = (uint16_t)strtol(classes->names[k], NULL, 10);
        largest |= values[k];
    }
    bool ok = folder && values && mask.line && claim_path(writer, path, query->name) &&
              folder_create(folder) &&
              mask_write(path, query->width, query->height, largest > UINT8_MAX, make_row, &mask);
    return ok ? path : NULL;
}
