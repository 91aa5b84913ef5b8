#include "datasets/dataset/crop.h"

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

static bool read_plain(const Source *source, Range records, void *const *to) {
    const Source *plain = ((const Cropped *)source)->plain;
    return plain->read(plain, records, to);
}

static void crop_mask(const int32_t *from, int height, int width, Box box, int32_t *to) {
    for (int y = 0; y < height; y++)
        for (int x = 0, from_y = nearest_place(box.top, box.height, y, height); x < width; x++)
            *to++ = from[from_y * width + nearest_place(box.left, box.width, x, width)];
}

// The source has one input, and a mask is then its only target.
static bool read_variant(const Source *source, int64_t record, uint64_t key, void *const *fields) {
    const Cropped *cropped = (const Cropped *)source;
    const Field *image = source->schema.fields, *target = schema_target(&source->schema, 0);
    const int *dims = image->shape.dims, planes = image->planar ? dims[3] : 1;
    const bool has_whole = cropped->type->read_whole != NULL, has_mask = field_has_places(target);
    Picture to = {fields[0], dims[2], dims[1], dims[3] / planes, image->dtype}, from = to;
    Pool pool = {0};
    void *plain[MOST_FIELDS] = {0};
    fields_advance(&source->schema, fields, 0, plain);
    plain[0] = from.values = has_whole ? NULL : pool_alloc(&pool, (size_t)field_bytes(image), 1);
    plain[1] = has_mask ? pool_alloc(&pool, (size_t)field_bytes(target), 1) : plain[1];
    bool ok = plain[1] && (has_whole ? cropped->type->read_whole(cropped->plain, record, &pool, &from)
                                     : plain[0] != NULL);
    ok = ok && read_plain(source, (Range){record, record + 1}, plain);
    const Box box = random_box(&from, cropped->settings.min_area, key);
    if (ok && has_mask)
        crop_mask(plain[1], dims[1], dims[2], box, fields[1]);
    for (int plane = 0; ok && fields[0] && plane < planes; plane++) {
        ok = picture_resize(&from, box, &to);
        from.values = (char *)from.values + (planes > 1 ? field_bytes(image) / planes : 0);
        to.values = (char *)to.values + field_bytes(image) / planes;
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
