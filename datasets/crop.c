#include "datasets/crop.h"

#include <math.h>

typedef struct {
    Source source;
    const DataType *type;
    const Source *plain;
    CropSettings settings;
} Cropped;

// torchvision's RandomResizedCrop: a uniform area, and proportions from 3:4 to 4:3, until they fit.
static Box random_box(const Picture *picture, double min_area, uint64_t key) {
    enum { ATTEMPTS = 10, DRAWS = 4 };
    const double widest = 4.0 / 3, width = picture->width, height = picture->height;
    for (uint64_t draw = 0; draw < (uint64_t)ATTEMPTS * DRAWS; draw += DRAWS) {
        double area = width * height * (min_area + (1 - min_area) * random_unit(key, draw));
        double ratio = pow(widest, 2 * random_unit(key, draw + 1) - 1);
        Box box = {.width = sqrt(area * ratio), .height = sqrt(area / ratio)};
        box.left = (width - box.width) * random_unit(key, draw + 2);
        box.top = (height - box.height) * random_unit(key, draw + 3);
        if (box.width <= width && box.height <= height)
            return box;
    }
    Box box = {.width = fmin(width, height * widest), .height = fmin(height, width * widest)};
    return (Box){(width - box.width) / 2, (height - box.height) / 2, box.width, box.height};
}

static bool read_plain(const Source *source, Range records, void *inputs, void *targets) {
    const Source *plain = ((const Cropped *)source)->plain;
    return plain->read(plain, records, inputs, targets);
}

static void crop_mask(const int32_t *from, int height, int width, Box box, int32_t *to) {
    for (int y = 0; y < height; y++)
        for (int x = 0, from_y = nearest_place(box.top, box.height, y, height); x < width; x++)
            *to++ = from[from_y * width + nearest_place(box.left, box.width, x, width)];
}

static bool read_variant(const Source *source, int64_t record, uint64_t key, void *input, void *target) {
    const Cropped *cropped = (const Cropped *)source;
    const SampleFormat *format = &source->format;
    const int *dims = format->shape.dims, planes = format->planar ? dims[3] : 1;
    Picture to = {input, dims[2], dims[1], dims[3] / planes, format->dtype}, from = to;
    Pool pool = {0};
    bool has_whole = cropped->type->read_whole != NULL;
    from.values = has_whole ? NULL : pool_alloc(&pool, (size_t)input_bytes(format), 1);
    void *plain_target = format->labels ? pool_alloc(&pool, (size_t)target_bytes(format), 1) : target;
    bool ok =
        plain_target &&
        (has_whole ? cropped->type->read_whole(cropped->plain, record, &pool, &from) : from.values != NULL) &&
        read_plain(source, (Range){record, record + 1}, has_whole ? NULL : from.values, plain_target);
    const Box box = random_box(&from, cropped->settings.min_area, key);
    if (ok && format->labels)
        crop_mask(plain_target, dims[1], dims[2], box, target);
    for (int plane = 0; ok && input && plane < planes; plane++) {
        ok = picture_resize(&from, box, &to);
        from.values = (char *)from.values + (planes > 1 ? input_bytes(format) / planes : 0);
        to.values = (char *)to.values + input_bytes(format) / planes;
    }
    pool_free(&pool);
    return ok;
}

const Source *crop_source(Pool *pool, const DataType *type, const Source *plain, CropSettings settings) {
    Cropped cropped = {*plain, type, plain, settings};
    cropped.source.read = read_plain;
    cropped.source.read_variant = read_variant;
    return pool_copy(pool, &cropped, sizeof cropped);
}
