#include "datasets/common/picture.h"

#include <math.h>

#include "core/base/pool.h"

bool picture_resize(const Picture *from, Box box, const Picture *to) {
    const Crop crop = {{{box.top, box.height, from->height}, {box.left, box.width, from->width}},
                       from->width};
    const Shape shape = DIMS(1, to->height, to->width, to->channels);
    Pool pool = {0};
    float *scratch =
        POOL_NEW(&pool, float, resample_scratch_floats((double[]){box.height, box.width}, shape));
    const bool ok = scratch != NULL;
    if (ok)
        resample(&crop, from->values, shape, to->dtype, to->values, scratch);
    pool_free(&pool);
    return ok;
}

bool same_proportions(double width, double height, double other_width, double other_height) {
    const double shortest = fmin(fmin(width, height), fmin(other_width, other_height));
    return fabs(width * other_height / height / other_width - 1) <= 0.01 + 1 / shortest;
}

// torchvision's Resize and CenterCrop: the long side shrinks to a whole number of pixels, and the crop starts
// on one of them, which keeps a picture that needs no resizing sharp.
static void centre_on_long_side(int length, int64_t resized, int wanted, double *start, double *kept) {
    double scale = length / (double)resized;
    *start = nearbyint((double)(resized - wanted) / 2) * scale;
    *kept = wanted * scale;
}

Box box_in_centre(const Picture *picture, const Picture *like) {
    Box box = {0, 0, picture->width, picture->height};
    int64_t wide = (int64_t)picture->width * like->height, tall = (int64_t)picture->height * like->width;
    if (wide > tall)
        centre_on_long_side(picture->width, wide / picture->height, like->width, &box.left, &box.width);
    else
        centre_on_long_side(picture->height, tall / picture->width, like->height, &box.top, &box.height);
    return box;
}
