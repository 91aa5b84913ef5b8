#include "datasets/arrays/npy_queries.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "datasets/arrays/array_file.h"
#include "datasets/arrays/units.h"
#include "datasets/common/numeral.h"

// One input of the next sample, from `values` in the order of the file. False where one is not finite.
static bool put_input(Queries *queries, int place, const float *values, float unit) {
    const Field *field = &queries->known->fields[place];
    const int64_t count = shape_count(field->shape), channels = field->planar ? field_width(field) : 1;
    float *input = queries_next_input(queries, place);
    for (int64_t c = 0, pixels = count / channels; c < channels; c++)
        for (int64_t pixel = 0; pixel < pixels; pixel++)
            input[pixel * channels + c] = values[c * pixels + pixel] / unit;
    const int64_t bad = first_not_finite(values, count);
    return bad < 0 || refuse("sample %" PRId64 " has NaN or infinity at value %" PRId64, queries->total + 1,
                             query_values(queries->known, place) + bad + 1);
}

// Axes of one aside, the array must be a list of the model's samples, or a single one.
static bool count_samples(const char *path, const NpyShape *array, const Field *known, int64_t *count) {
    Shape sample = known->planar ? shape_of_sample(known->shape) : known->shape;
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
                                         : known->planar       ? " with their channels first"
                                                               : " with their channels last");
}

typedef struct {
    StoredArray array;
    float divisor;
    int64_t count;
    float *values; // of some samples
} InputArray;

// An archive need not have a sole input under its name in the training data.
static bool open_input(Pool *pool, const Queries *queries, int place, const char *path, InputArray *input) {
    const Schema *known = queries->known;
    const Node *listed = queries->archive_inputs;
    const Field *field = &known->fields[place];
    Names members = {0};
    NpyShape shape;
    if (is_npz(path) && !npz_list(pool, path, &members))
        return false;
    const char *name = listed && listed->count == known->inputs ? listed->items[place]->text : field->name;
    if (!array_open(pool, (ArrayPlace){path, known->inputs == 1 && members.count == 1 ? NULL : name},
                    &input->array, &shape)) {
        if (members.count > 1 && !npz_has(&members, name))
            error_advise(". data.inputs lists those to take");
        return false;
    }
    if (input->array.is_text)
        return refuse("%s holds text, but inputs must be numbers", input->array.file.path);
    if (!array_divisor(field, &input->array, &shape, &input->divisor))
        return false;
    input->array.values = shape_count(field->shape);
    input->array.stride = array_record_bytes(&input->array);
    return count_samples(input->array.file.path, &shape, field, &input->count);
}

static bool add_samples(Queries *queries, const InputArray *inputs, Range records) {
    const int count = queries->known->inputs;
    for (int i = 0; i < count; i++)
        if (!array_read_floats(&inputs[i].array, records, inputs[i].values))
            return false;
    for (int64_t sample = 0; sample < records.end - records.begin; sample++) {
        bool finite = true;
        for (int i = 0; finite && i < count; i++)
            finite =
                put_input(queries, i, inputs[i].values + sample * inputs[i].array.values, inputs[i].divisor);
        if (!queries_add(queries, NULL, finite))
            return false;
    }
    return true;
}

// `paths` are one archive, or a file for each input.
static bool read_arrays(Queries *queries, const char *const *paths) {
    enum { VALUES_AT_ONCE = 1 << 16 };
    const Schema *known = queries->known;
    const int64_t at_once = divide_up(VALUES_AT_ONCE, max64(1, query_values(known, known->inputs)));
    InputArray inputs[MOST_INPUTS] = {0};
    Pool pool = {0};
    bool ok = true;
    for (int i = 0; ok && i < known->inputs; i++) {
        inputs[i].values = POOL_NEW(&pool, float, (at_once * shape_count(known->fields[i].shape)));
        ok = inputs[i].values && open_input(&pool, queries, i, paths[is_npz(*paths) ? 0 : i], &inputs[i]);
        if (ok && inputs[i].count != inputs->count)
            ok = refuse("%s has %s samples, but %s has %s", inputs[i].array.file.path,
                        format_count(inputs[i].count).text, inputs->array.file.path,
                        format_count(inputs->count).text);
    }
    for (int64_t first = 0; ok && first < inputs->count; first += at_once)
        ok = add_samples(queries, inputs, (Range){first, min64(first + at_once, inputs->count)});
    for (int i = 0; i < known->inputs; i++)
        input_close(&inputs[i].array.file);
    pool_free(&pool);
    return ok;
}

static bool refuse_too_few(const Schema *known) {
    Suggestion names = {.given = ""};
    for (int i = 0; i < known->inputs; i++)
        suggestion_offer(&names, known->fields[i].name);
    return refuse(
        "this model takes %s; give an .npz with those arrays, or a .npy file for each in that order",
        names.all);
}

static bool read_files(Queries *queries, const char *const *paths, int count) {
    for (int first = 0, files = 0; first < count; first += files) {
        files = is_npz(paths[first]) ? 1 : queries->known->inputs;
        if (first + files > count)
            return refuse_too_few(queries->known);
        if (!read_arrays(queries, paths + first))
            return false;
    }
    return true;
}

static char *skip_blanks(char *text) {
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}

static bool may_be_in_number(char c) {
    return (c >= '0' && c <= '9') || c == '.' || c == '-' || c == '+' || c == 'e' || c == 'E';
}

// Moves `*line` on to the next cell, or to NULL, if this one is a number. Cells are so short that strsep and
// strtod would cost more than a small model does.
static bool take_number(char **line, double *value) {
    char *start = skip_blanks(*line), *end = start;
    while (may_be_in_number(*end))
        end++;
    char *after = skip_blanks(end);
    const char separator = *after;
    Numeral numeral;
    if (separator && separator != ',')
        return false;
    *end = '\0';
    if (!numeral_read(start, &numeral) || numeral.grouped || !isfinite(numeral.value))
        return false;
    *value = numeral.value;
    *line = separator ? after + 1 : NULL;
    return true;
}

static bool parse_line(const Queries *queries, char *line, float *values, int64_t wanted) {
    int64_t count = 0;
    do {
        double value = 0;
        if (!take_number(&line, &value))
            return refuse("standard input:%" PRId64 ": value %" PRId64 ": '%.100s' is not a number",
                          queries->line, count + 1, skip_blanks(strsep(&line, ",")));
        if (count < wanted)
            values[count] = (float)value;
        count++;
    } while (line);
    return count == wanted || refuse("standard input:%" PRId64 ": the line has %" PRId64
                                     " numbers, but the model takes %" PRId64,
                                     queries->line, count, wanted);
}

static bool read_line(Queries *queries, char *line) {
    const Schema *known = queries->known;
    const int64_t size = query_values(known, known->inputs);
    Pool pool = {0};
    float *values = POOL_NEW(&pool, float, size);
    bool read = values && parse_line(queries, line, values, size);
    for (int i = 0; read && i < known->inputs; i++)
        read = put_input(queries, i, values + query_values(known, i),
                         known->fields[i].dtype == DTYPE_U8 ? 255 : 1);
    pool_free(&pool);
    return queries_add(queries, NULL, read);
}

const QueryReader array_queries = {.read_files = read_files, .read_line = read_line};
