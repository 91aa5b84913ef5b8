#include "cmd/predict/masks.h"

#include <math.h>

#include "datasets/photos/mask_png.h"

typedef struct {
    const Query *query;
    const float *probabilities;
    int height, width, classes; // of the probabilities
    float *line;                // [width, classes]: the probabilities along one row of the photo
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
    const int64_t classes = mask->classes, size = mask->width * classes;
    int64_t rows[2], columns[2];
    const float down = neighbours(y, mask->query->photo.height, mask->height, rows);
    for (int64_t i = 0; i < size; i++)
        mask->line[i] = (1 - down) * mask->probabilities[rows[0] * size + i] +
                        down * mask->probabilities[rows[1] * size + i];
    for (int x = 0; x < mask->query->photo.width; x++) {
        float across = neighbours(x, mask->query->photo.width, mask->width, columns), best = -1;
        for (int64_t k = 0; k < classes; k++) {
            float probability = (1 - across) * mask->line[columns[0] * classes + k] +
                                across * mask->line[columns[1] * classes + k];
            row[x] = probability > best ? (uint16_t)k : row[x];
            best = fmaxf(best, probability);
        }
    }
}

bool write_mask(const char *path, Pool *pool, const Query *query, const Field *target,
                const float *probabilities) {
    const Names *classes = &target->codec.names;
    const int height = target->shape.dims[1], width = target->shape.dims[2];
    const Enlargement mask = {.query = query,
                              .probabilities = probabilities,
                              .height = height,
                              .width = width,
                              .classes = classes->count,
                              .line = POOL_NEW(pool, float, (int64_t)width * classes->count)};
    return mask.line && mask_write(path, &(PredictedMask){.width = query->photo.width,
                                                          .height = query->photo.height,
                                                          .codec = &target->codec,
                                                          .make_row = make_row,
                                                          .context = &mask});
}
