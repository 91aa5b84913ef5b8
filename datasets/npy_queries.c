#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "datasets/npy_file.h"
#include "datasets/npy_queries.h"

// `values` are in the order of the file.
static bool add_sample(Queries *queries, const float *values, bool bytes) {
    const Shape shape = queries->known->shape;
    const int64_t count = shape_count(shape),
                  channels = queries->known->from_planar ? shape.dims[shape.rank - 1] : 1;
    float *input = queries_next_input(queries), unit = bytes ? 255 : 1;
    for (int64_t c = 0, places = count / channels; c < channels; c++)
        for (int64_t place = 0; place < places; place++)
            input[place * channels + c] = values[c * places + place] / unit;
    int64_t bad = first_not_finite(values, count);
    return queries_add(queries, NULL,
                       bad < 0 || refuse("sample %" PRId64 " has NaN or infinity at value %" PRId64,
                                         queries->total + 1, bad + 1));
}

// Axes of one aside, the array must be a list of the model's samples, or a single one.
static bool count_samples(const char *path, const NpyShape *array, const Preprocessing *known,
                          int64_t *count) {
    Shape sample = known->from_planar ? shape_of_sample(known->shape) : known->shape;
    int axis = array->rank - 1;
    bool fits = true;
    for (int wanted = sample.rank - 1; fits && wanted >= 0; wanted--) {
        while (axis > 0 && array->dims[axis] == 1)
            axis--;
        fits = sample.dims[wanted] == 1 || (axis >= 0 && array->dims[axis--] == sample.dims[wanted]);
    }
    while (axis > 0 && array->dims[axis] == 1)
        axis--;
    *count = axis == 0 ? array->dims[0] : 1;
    return (fits && axis <= 0) || refuse("%s does not hold samples of %s%s, which the model takes", path,
                                         format_sample(known->shape).text,
                                         known->shape.rank < 4 ? ""
                                         : known->from_planar  ? " with their channels first"
                                                               : " with their channels last");
}

static bool read_array(Queries *queries, const char *path) {
    enum { VALUES_AT_ONCE = 1 << 16 };
    Field field = {0};
    NpyShape shape;
    Pool pool = {0};
    int64_t size = shape_count(queries->known->shape), count = 0, at_once = divide_up(VALUES_AT_ONCE, size);
    float *values = POOL_NEW(&pool, float, (at_once * size));
    bool ok = values && npy_open(path, &field, &shape) &&
              (!field.is_text || refuse("%s holds text, but inputs must be numbers", path)) &&
              count_samples(path, &shape, queries->known, &count);
    bool bytes = ok && field.type.kind == NUMBER_UNSIGNED && field.type.bytes == 1 && !shape.is_boolean;
    field.values = size;
    field.stride = field_bytes(&field);
    for (int64_t first = 0; ok && first < count; first += at_once) {
        Range records = {first, min64(first + at_once, count)};
        ok = field_read_floats(&field, records, values);
        for (int64_t i = 0; ok && i < records.end - first; i++)
            ok = add_sample(queries, values + i * size, bytes);
    }
    input_close(&field.file);
    pool_free(&pool);
    return ok;
}

static bool read_files(Queries *queries, const char *const *paths, int count) {
    for (int i = 0; i < count; i++)
        if (!read_array(queries, paths[i]))
            return false;
    return true;
}

static bool parse_line(const Queries *queries, char *line, float *values, int64_t wanted) {
    int64_t count = 0;
    for (char *cell = NULL; (cell = strsep(&line, ",")); count++) {
        double value = 0;
        cell += strspn(cell, " \t");
        for (char *end = cell + strlen(cell); end > cell && strchr(" \t", end[-1]);)
            *--end = '\0';
        if (!parse_number(cell, &value))
            return refuse("standard input:%" PRId64 ": value %" PRId64 ": '%.100s' is not a number",
                          queries->line, count + 1, cell);
        if (count < wanted)
            values[count] = (float)value;
    }
    return count == wanted || refuse("standard input:%" PRId64 ": the line has %" PRId64
                                     " numbers, but the model takes %" PRId64,
                                     queries->line, count, wanted);
}

static bool read_line(Queries *queries, char *line) {
    Pool pool = {0};
    int64_t size = shape_count(queries->known->shape);
    float *values = POOL_NEW(&pool, float, size);
    bool ok = values && parse_line(queries, line, values, size)
                  ? add_sample(queries, values, queries->known->from_bytes)
                  : queries_add(queries, NULL, false);
    pool_free(&pool);
    return ok;
}

const Asker array_asker = {read_files, read_line};
