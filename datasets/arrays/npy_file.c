#include "datasets/arrays/npy_file.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "datasets/arrays/labels.h"
#include "datasets/cache/cache.h"

enum { MAGIC_BYTES = 6, LONGEST_HEADER = 1 << 14 };

// The header is the text of a Python dict with three keys.
static const char *value_of(const char *header, const char *key) {
    const char *found = strstr(header, key), *colon = found ? strchr(found, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

// As in '<f4': byte order, kind, size. A string's size counts characters.
static bool parse_type(const char *text, StoredArray *array, NpyShape *shape) {
    if (*text == '[')
        return refuse("it has named fields; save a plain array of numbers");
    if (!*text || !strchr("'\"", text[0]) || !text[1] || !strchr("<>|=", text[1]) || !text[2])
        return refuse("its header has no valid type");
    char kind = text[2];
    long size = strtol(text + 3, NULL, 10);
    if (kind == 'O')
        return refuse(
            "it holds Python objects; convert it first, as in array.astype('float32') or array.astype(str)");
    array->is_text = kind == 'U' || kind == 'S';
    array->values = array->is_text ? size : 1;
    array->type = (NumberType){kind == 'f'   ? NUMBER_FLOAT
                               : kind == 'i' ? NUMBER_SIGNED
                                             : NUMBER_UNSIGNED,
                               kind == 'U'   ? 4
                               : kind == 'S' ? 1
                                             : (int)clamp64(size, 0, 16),
                               text[1] == '>'};
    shape->is_boolean = kind == 'b';
    if (array->is_text)
        return (size > 0 && size <= LONGEST_LABEL / 4) ||
               refuse("its strings must have 1 to %d characters", LONGEST_LABEL / 4);
    bool known = strchr("fiub", kind) && (size == 2 || size == 4 || size == 8 || (size == 1 && kind != 'f'));
    return known ||
           refuse("its type '%.*s' is not a real number; convert it first, as in array.astype('float32')",
                  (int)min64((int64_t)strcspn(text + 1, "'\""), 20), text + 1);
}

static bool parse_shape(const char *text, NpyShape *shape) {
    if (*text++ != '(')
        return refuse("its header has no shape");
    for (char *end = NULL; *text != ')'; text = end + strspn(end, "L, ")) {
        long long size = strtoll(text, &end, 10);
        if (end == text || size < 0)
            return refuse("its header has no valid shape");
        if (shape->rank == NPY_MAX_RANK)
            return refuse("it has more than %d axes", NPY_MAX_RANK);
        shape->dims[shape->rank++] = size;
    }
    return shape->rank > 0 || refuse("it holds a single value, not one for each sample");
}

static bool read_header(StoredArray *array, NpyShape *shape, bool *fortran_order) {
    char header[LONGEST_HEADER + 1] = "";
    const InputFile *file = &array->file;
    const int64_t begin = array->offset;
    if (!input_read(file, begin, header, min64(file->bytes - begin, MAGIC_BYTES + 6)))
        return false;
    if (memcmp(header, "\x93NUMPY", MAGIC_BYTES) != 0)
        return refuse(file->bytes == begin ? "it is empty"
                      : memcmp(header, "PK", 2) == 0
                          ? "it is a zip or .npz archive, so its name must end in .npz"
                          : "it is not a .npy file, as numpy.save writes");
    int length_bytes = header[MAGIC_BYTES] == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes;
    int64_t length =
        (int64_t)number_at((NumberType){NUMBER_UNSIGNED, length_bytes}, header + MAGIC_BYTES + 2, 0);
    array->offset = begin + start + length;
    if (length > LONGEST_HEADER || array->offset > file->bytes)
        return refuse("its header is cut short or damaged");
    if (!input_read(file, begin + start, header, length))
        return false;
    header[length] = '\0';
    *fortran_order = starts_with(value_of(header, "fortran_order"), "True");
    return parse_type(value_of(header, "descr"), array, shape) &&
           parse_shape(value_of(header, "shape"), shape);
}

static bool check_size(StoredArray *array, const NpyShape *shape) {
    for (int axis = 1; axis < shape->rank; axis++)
        if (__builtin_mul_overflow(array->values, shape->dims[axis], &array->values) ||
            array->values > INT32_MAX)
            return refuse("one sample is past the limit of 2^31 elements");
    if (array->values == 0 || shape->dims[0] == 0)
        return refuse("it holds no %s", array->values ? "samples" : "values");
    array->stride = array_record_bytes(array);
    int64_t present = (array->file.bytes - array->offset) / array->stride;
    return present >= shape->dims[0] || refuse("it is cut short: it has room for %s of its %s samples",
                                               format_count(present).text, format_count(shape->dims[0]).text);
}

typedef struct {
    const StoredArray *array;
    const NpyShape *shape;
} Array;

// The place in a record of the value that Fortran order stores as column `column`.
static int64_t place_of(const NpyShape *shape, int64_t column) {
    int64_t place = 0;
    for (int axis = 1; axis < shape->rank; axis++) {
        place = place * shape->dims[axis] + column % shape->dims[axis];
        column /= shape->dims[axis];
    }
    return place;
}

// pandas often gives Fortran order, where each sample is scattered over the whole file.
static bool gather_records(Preparation *out, const void *context) {
    enum { BLOCK_BYTES = 16 << 20 };
    const StoredArray *array = ((const Array *)context)->array;
    const NpyShape *shape = ((const Array *)context)->shape;
    const InputFile *original = &array->file;
    int64_t samples = shape->dims[0], size = array->type.bytes,
            block = clamp64(BLOCK_BYTES / array->stride, 1, samples);
    Pool pool = {0};
    char *records = POOL_NEW(&pool, char, block * array->stride),
         *values = POOL_NEW(&pool, char, (block * size));
    bool ok = records && values;
    for (int64_t first = 0; ok && first < samples; first += block) {
        int64_t count = min64(block, samples - first);
        for (int64_t column = 0; ok && column < array->values; column++) {
            char *to = records + place_of(shape, column) * size;
            ok =
                input_read(original, array->offset + (column * samples + first) * size, values, count * size);
            for (int64_t i = 0; i < count; i++)
                memcpy(to + i * array->stride, values + i * size, (size_t)size);
        }
        ok = ok && preparation_append(out, records, count * array->stride);
        notice_transfer(path_name(original->path), (ok ? first + count : samples) * array->stride,
                        samples * array->stride);
    }
    pool_free(&pool);
    return ok;
}

bool npy_read(StoredArray *array, const char *name, uint64_t member, NpyShape *shape) {
    bool fortran_order = false;
    *shape = (NpyShape){0};
    if (!read_header(array, shape, &fortran_order) || !check_size(array, shape)) {
        error_prepend("cannot use %s: ", name);
        return false;
    }
    if (!fortran_order || array->is_text || array->values == 1)
        return true;
    if (!cache_replace(&array->file,
                       (CacheKey){.kind = "array 1", .options = member, .is_transient = array->is_transient},
                       gather_records, &(Array){array, shape}))
        return false;
    array->offset = 0;
    return true;
}
