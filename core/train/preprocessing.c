#include "core/train/preprocessing.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

// Jansson's calls take NULL and fail, so one check at the end covers every allocation.
static json_t *with_item(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *normalisation_to_json(const Normalisation *normalisation) {
    json_t *mean = json_array(), *std = json_array();
    for (int i = 0; i < normalisation->count; i++) {
        mean = with_item(mean, json_real(normalisation->mean[i]));
        std = with_item(std, json_real(normalisation->std[i]));
    }
    return json_pack("{s:o, s:o}", "mean", mean, "std", std);
}

char *preprocessing_write(Pool *pool, const Preprocessing *preprocessing) {
    json_t *shape = json_array(), *classes = json_array();
    for (int axis = 1; axis < preprocessing->shape.rank; axis++)
        shape = with_item(shape, json_integer(preprocessing->shape.dims[axis]));
    for (int i = 0; i < preprocessing->classes.count; i++)
        classes = with_item(classes, json_string(preprocessing->classes.names[i]));
    json_t *root = json_pack("{s:o, s:o, s:o, s:o}", "shape", shape, "classes", classes, "inputs",
                             normalisation_to_json(&preprocessing->inputs), "targets",
                             normalisation_to_json(&preprocessing->targets));
    char *text =
        root ? json_dumps(root, JSON_COMPACT | JSON_REAL_PRECISION(9)) : NULL; // 9 digits keep a float
    char *copy = text ? pool_format(pool, "%s", text) : NULL;
    if (!text)
        fail("out of memory");
    free(text);
    json_decref(root);
    return copy;
}

static bool malformed(void) {
    return refuse("its record of the preprocessing is malformed");
}

static bool read_normalisation(Pool *pool, const json_t *from, Normalisation *to) {
    const json_t *mean = json_object_get(from, "mean"), *std = json_object_get(from, "std");
    to->count = (int)json_array_size(mean);
    to->mean = POOL_NEW(pool, float, to->count);
    to->std = POOL_NEW(pool, float, to->count);
    if (!to->mean || !to->std)
        return false;
    for (int i = 0; i < to->count; i++) {
        to->mean[i] = (float)json_number_value(json_array_get(mean, (size_t)i));
        to->std[i] = (float)json_number_value(json_array_get(std, (size_t)i));
        if (!isfinite(to->mean[i]) || !isfinite(to->std[i]) || to->std[i] <= 0)
            return malformed();
    }
    return true;
}

static bool read_classes(Pool *pool, const json_t *from, Classes *to) {
    to->count = (int)json_array_size(from);
    to->names = POOL_NEW(pool, const char *, to->count);
    for (int i = 0; to->names && i < to->count; i++) {
        const char *name = json_string_value(json_array_get(from, (size_t)i));
        if (!name)
            return malformed();
        to->names[i] = pool_format(pool, "%s", name);
        if (!to->names[i])
            return false;
    }
    return to->names != NULL;
}

static bool read_shape(const json_t *from, Shape *to) {
    if (json_array_size(from) < 1 || json_array_size(from) >= MAX_RANK)
        return malformed();
    *to = (Shape){(int)json_array_size(from) + 1, {1}};
    for (int axis = 1; axis < to->rank; axis++) {
        json_int_t size = json_integer_value(json_array_get(from, (size_t)axis - 1));
        if (size < 1 || size > INT32_MAX)
            return malformed();
        to->dims[axis] = (int)size;
    }
    return true;
}

bool preprocessing_read(Pool *pool, const char *text, Preprocessing *preprocessing) {
    json_t *root = json_loads(text, 0, NULL);
    Preprocessing *p = preprocessing;
    bool ok = read_shape(json_object_get(root, "shape"), &p->shape) &&
              read_classes(pool, json_object_get(root, "classes"), &p->classes) &&
              read_normalisation(pool, json_object_get(root, "inputs"), &p->inputs) &&
              read_normalisation(pool, json_object_get(root, "targets"), &p->targets);
    json_decref(root);
    if (ok && ((p->inputs.count && p->inputs.count != p->shape.dims[p->shape.rank - 1]) ||
               (p->classes.count > 0) == (p->targets.count > 0)))
        return malformed();
    return ok;
}
