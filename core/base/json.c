#include "core/base/json.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/file.h"

// A parse is left by a jump when memory runs out. It frees nothing until it ends, so all it took is known.
typedef struct {
    jmp_buf way_out;
    Pool pool;
    void **taken, **released;
    size_t taken_count, released_count;
    int64_t bytes;        // that it has taken
    json_error_t problem; // its position is also where a value has ended
} Parse;

// A tree can be fifty times the size of its text, so a limit on the text is not enough.
enum { LARGEST_TREE = 1 << 30, BLOCK_OVERHEAD = 48 };

static _Thread_local Parse *parsing;
static _Thread_local bool ran_out;

static void *take_block(size_t bytes) {
    if (parsing && (parsing->bytes += (int64_t)bytes + BLOCK_OVERHEAD) > LARGEST_TREE)
        longjmp(parsing->way_out, 1);
    void *block = malloc(bytes);
    ran_out |= !block;
    if (parsing && !(block && POOL_APPEND(&parsing->pool, parsing->taken, parsing->taken_count, block))) {
        free(block);
        longjmp(parsing->way_out, 1);
    }
    return block;
}

static void release_block(void *block) {
    if (!parsing)
        free(block);
    else if (!POOL_APPEND(&parsing->pool, parsing->released, parsing->released_count, block))
        longjmp(parsing->way_out, 1);
}

__attribute__((constructor)) static void watch_allocations(void) {
    json_set_alloc_funcs(take_block, release_block);
}

static bool try_parse(Parse *parse, const char *text, size_t bytes, size_t flags, json_t **root) {
    if (setjmp(parse->way_out))
        return parse->bytes > LARGEST_TREE ? refuse("its values are past the limit of 1 GB of memory")
                                           : fail("out of memory");
    *root = json_loadb(text, bytes, flags, &parse->problem);
    if (!*root)
        refuse("%s", parse->problem.text);
    return true;
}

static json_t *parse_counting(const char *text, size_t bytes, size_t flags, int *used) {
    Parse parse = {0};
    json_t *root = NULL;
    parsing = &parse;
    bool ended = try_parse(&parse, text, bytes, flags, &root);
    parsing = NULL;
    for (size_t i = 0; i < (ended ? parse.released_count : parse.taken_count); i++)
        free((ended ? parse.released : parse.taken)[i]);
    pool_free(&parse.pool);
    *used = parse.problem.position;
    return root;
}

json_t *json_parse(const char *text, size_t bytes, size_t flags) {
    return parse_counting(text, bytes, flags, &(int){0});
}

json_t *json_read_file(const char *path, int64_t limit, size_t flags) {
    Pool pool = {0};
    int64_t bytes = 0;
    const char *text = file_read_all(&pool, path, limit, &bytes);
    json_t *root = text ? json_parse(text, (size_t)bytes, flags) : NULL;
    if (text && !root)
        error_prepend("%s: ", path);
    pool_free(&pool);
    return root;
}

json_t *json_parse_next(const char **text, const char *end) {
    int used = 0;
    json_t *value =
        parse_counting(*text, (size_t)(end - *text), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &used);
    *text += used;
    return value;
}

char *json_print(const json_t *root, size_t flags) {
    ran_out = false;
    char *text = root ? json_dumps(root, flags) : NULL;
    if (text && !ran_out)
        return text;
    free(text);
    fail("out of memory");
    return NULL;
}

double json_real_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

int64_t json_integer_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

const char *json_text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

bool json_flag_at(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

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

json_t *json_from_path(const char *text) {
    errno = 0;
    json_t *value = json_string(text);
    char *ascii = value || errno == ENOMEM ? NULL : strdup(text);
    for (char *c = ascii; c && *c; c++)
        if (*c & 0x80)
            *c = '?';
    value = ascii ? json_string(ascii) : value;
    free(ascii);
    return value;
}

// As a double, 0.1F would be printed as 0.1000000015.
static json_t *json_from_float(float value) {
    char text[32];
    for (int digits = FLT_DIG; isfinite(value); digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtof(text, NULL) == value)
            return json_real(strtod(text, NULL));
    }
    return json_null();
}

json_t *json_from_floats(const float *values, int count) {
    json_t *list = count == 1 ? NULL : json_array();
    for (int i = 0; count > 1 && i < count; i++)
        list = json_with_item(list, json_from_float(values[i]));
    return count == 1 ? json_from_float(*values) : list;
}

const char **json_to_names(Pool *pool, const json_t *array, int *count) {
    *count = (int)json_array_size(array);
    const char **names = POOL_NEW(pool, const char *, *count);
    for (int i = 0; names && i < *count; i++) {
        const char *name = json_string_value(json_array_get(array, (size_t)i));
        if (!name)
            refuse("a list of names is malformed");
        names[i] = name ? pool_text(pool, name) : NULL;
        if (!names[i])
            return NULL;
    }
    return names;
}

char *json_to_text(Pool *pool, json_t *root) {
    char *text = json_print(root, JSON_COMPACT | JSON_REAL_PRECISION(9));
    char *copy = text ? pool_text(pool, text) : NULL;
    free(text);
    json_decref(root);
    return copy;
}
