#include "cmd/predict/json_output.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/predict/digits.h"
#include "core/report/event.h"

// A failed allocation marks the line, so that only its end needs a check.
typedef struct {
    FILE *out;
    bool has_item; // the innermost object or list, so the next needs a comma
    bool broken;
    json_t *truths; // of each output; may be NULL
} Line;

static void put(Line *line, const char *text) {
    for (; *text; text++)
        putc_unlocked(*text, line->out);
}

static bool needs_no_escapes(const char *text) {
    while (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\')
        text++;
    return !*text;
}

static void put_text(Line *line, const char *text) {
    if (needs_no_escapes(text)) {
        put(line, "\"");
        put(line, text);
        put(line, "\"");
        return;
    }
    json_t *string = json_from_path(text);
    char *escaped = json_print(string, JSON_ENCODE_ANY);
    line->broken |= !escaped;
    put(line, escaped ? escaped : "null");
    free(escaped);
    json_decref(string);
}

// It must not be read back as an integer.
static void put_real(Line *line, const char *number) {
    put(line, number);
    put(line, strpbrk(number, ".e") ? "" : ".0");
}

// `key` is NULL in a list.
static void start_item(Line *line, const char *key) {
    put(line, line->has_item ? ", " : "");
    line->has_item = true;
    if (key) {
        put_text(line, key);
        put(line, ": ");
    }
}

static void open_item(Line *line, const char *key, const char *bracket) {
    start_item(line, key);
    put(line, bracket);
    line->has_item = false;
}

static void close_item(Line *line, const char *bracket) {
    put(line, bracket);
    line->has_item = true;
}

static void add_text(Line *line, const char *key, const char *text) {
    start_item(line, key);
    put_text(line, text);
}

static void add_float(Line *line, const char *key, float value) {
    start_item(line, key);
    put_real(line, format_float(value).text);
}

static void add_integer(Line *line, const char *key, int64_t value) {
    start_item(line, key);
    fprintf(line->out, "%" PRId64, value);
}

static void add_truth(Line *line, int output) {
    char *text = line->truths ? json_print(json_array_get(line->truths, (size_t)output),
                                           JSON_ENCODE_ANY | JSON_REAL_PRECISION(9))
                              : NULL;
    line->broken |= line->truths && !text;
    if (text) {
        start_item(line, "truth");
        put(line, text);
    }
    free(text);
}

// `truths` may be NULL.
static Line start_line(FILE *out, const char *event, const char *input, const char *truths) {
    Line line = {out, .truths = truths ? json_parse(truths, strlen(truths), 0) : NULL};
    line.broken = truths && !line.truths;
    open_item(&line, NULL, "{");
    add_text(&line, "event", event);
    add_text(&line, "input", input);
    return line;
}

static bool end_line(Line *line, const int64_t *step) {
    if (json_array_size(line->truths) == 1)
        add_truth(line, 0);
    json_decref(line->truths);
    if (step)
        add_integer(line, "step", *step);
    close_item(line, "}\n");
    return !line->broken || fail("out of memory");
}

static void add_values(Line *line, const char *key, const Answer *answer) {
    open_item(line, key, "[");
    for (int64_t i = 0, count = shape_count(answer->shape); i < count; i++)
        add_float(line, NULL, answer_value(answer, i));
    close_item(line, "]");
}

static void add_raw(Line *line, const Answer *answer) {
    const Shape shape = shape_of_sample(answer->shape);
    add_values(line, "values", answer);
    open_item(line, "shape", "[");
    for (int axis = 0; axis < shape.rank; axis++)
        add_integer(line, NULL, shape.dims[axis]);
    close_item(line, "]");
}

static void add_class(Line *line, const Answer *answer) {
    const int best = answer_likeliest(answer);
    add_text(line, "label", answer->head->field->codec.names.names[best]);
    add_float(line, "probability", answer->values[best]);
    add_values(line, "probabilities", answer);
}

static void add_labels(Line *line, const Answer *answer) {
    const Names *names = &answer->head->field->codec.names;
    open_item(line, "labels", "[");
    for (int i = 0; i < names->count; i++)
        if (answer_has_label(answer, i))
            add_text(line, NULL, names->names[i]);
    close_item(line, "]");
    add_values(line, "probabilities", answer);
}

static void add_answer(Line *line, Answer answer) {
    if (!answer.head)
        add_raw(line, &answer);
    else if (answer_is(&answer, TARGET_CLASS))
        add_class(line, &answer);
    else if (answer_is(&answer, TARGET_LABELS))
        add_labels(line, &answer);
    else if (shape_count(answer.shape) == 1)
        add_float(line, "value", *answer.values);
    else
        add_values(line, "value", &answer);
}

static void add_outputs(Line *line, const Predictor *predictor, int sample) {
    const Heads *heads = &predictor->engine->network.heads;
    if (!heads->count || !heads->items->name)
        return;
    open_item(line, "outputs", "{");
    for (int i = 0; i < heads->count; i++) {
        open_item(line, heads->items[i].name, "{");
        add_answer(line, answer_of(predictor, i, sample));
        add_truth(line, i);
        close_item(line, "}");
    }
    close_item(line, "}");
}

// A lone output's answer lies in the event itself, and named outputs' under their names.
bool json_print_answers(FILE *out, const char *input, const Predictor *predictor, int sample,
                        const Query *query, const int64_t *step) {
    Line line = start_line(out, "prediction", input, query->truths);
    if (answer_count(predictor) == 1)
        add_answer(&line, answer_of(predictor, 0, sample));
    add_outputs(&line, predictor, sample);
    if (query->tokens.all) {
        start_item(&line, "unknown_share");
        put_real(&line, format_short("%.10g", unknown_share(query->tokens)).text);
    }
    return end_line(&line, step);
}

bool json_print_boxes(FILE *out, const Query *query, const Answer *answer, const char *drawing,
                      const int64_t *step) {
    Line line = start_line(out, "prediction", query->name, query->truths);
    open_item(&line, "boxes", "[");
    for (int i = 0, count = answer_detections(answer); i < count; i++) {
        const Detection found = answer_detection(answer, query, i);
        open_item(&line, NULL, "{");
        add_text(&line, "label", found.name);
        add_float(&line, "score", found.score);
        open_item(&line, "box", "[");
        for (int side = 0; side < COUNT_OF(found.sides); side++)
            add_float(&line, NULL, found.sides[side]);
        close_item(&line, "]");
        close_item(&line, "}");
    }
    close_item(&line, "]");
    if (drawing)
        add_text(&line, "drawing", drawing);
    return end_line(&line, step);
}

bool json_print_mask(FILE *out, const Query *query, const char *mask, const int64_t *step) {
    Line line = start_line(out, "prediction", query->name, query->truths);
    add_text(&line, "mask", mask);
    return end_line(&line, step);
}

bool json_print_problem(FILE *out, const char *input, const char *problem) {
    Line line = start_line(out, "error", input, NULL);
    add_text(&line, "message", problem);
    return end_line(&line, NULL);
}
