#include "core/base/json.h"

#include <stdlib.h>

json_t *json_with_item(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *json_with_key(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *json_from_names(const char *const *names, int count) {
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        array = json_with_item(array, json_string(names[i]));
    return array;
}

const char **json_to_names(Pool *pool, const json_t *array, int *count) {
    *count = (int)json_array_size(array);
    const char **names = POOL_NEW(pool, const char *, *count);
    for (int i = 0; names && i < *count; i++) {
        const char *name = json_string_value(json_array_get(array, (size_t)i));
        if (!name)
            refuse("a list of names is malformed");
        names[i] = name ? pool_format(pool, "%s", name) : NULL;
        if (!names[i])
            return NULL;
    }
    return names;
}

char *json_to_text(Pool *pool, json_t *root) {
    char *text = root ? json_dumps(root, JSON_COMPACT | JSON_REAL_PRECISION(9)) : NULL;
    char *copy = text ? pool_format(pool, "%s", text) : NULL;
    if (!text)
        fail("out of memory");
    free(text);
    json_decref(root);
    return copy;
}
