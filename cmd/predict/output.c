#include "cmd/predict/output.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base/text_buffer.h"
#include "core/report/csv.h"

// One output's answer to one sample.
typedef struct {
    const char *name; // NULL where the model has no other
    const Head *head; // NULL for raw values
    const float *values;
    Shape shape; // of a batch of one
} Answer;

static int count_outputs(const PredictionFormat *format) {
    return format->predictor->engine->network.model.graph.output_count;
}

// Without its values, and with the shape that the longest text would give it.
static Answer describe_output(const PredictionFormat *format, int output) {
    const Predictor *predictor = format->predictor;
    const Network *network = &predictor->engine->network;
    const Head *head = &network->heads.items[output];
    return (Answer){.name = network->heads.count > 1 ? head->name : NULL,
                    .head = predictor->decodes ? head : NULL,
                    .shape = predictor_answer_shape(predictor, network->model.graph.outputs[output])};
}

static Answer answer_of(const PredictionFormat *format, int output, int sample) {
    const Answers *answers = &format->predictor->answers[output];
    const int length = predictor_length(format->predictor, sample);
    Answer answer = describe_output(format, output);
    answer.values = answers->values + sample * shape_count(answers->shape);
    if (length && answer.shape.rank == 3) // what follows is padding
        answer.shape.dims[1] = length;
    return answer;
}

static bool is_of_kind(const Answer *answer, TargetKind kind) {
    return answer->head && head_type(answer->head)->target == kind;
}

// An image's values are counted in PyTorch's order, with the channels first.
static float value_at(const Answer *answer, int64_t index) {
    if (answer->shape.rank < 4)
        return answer->values[index];
    const int64_t pixels = (int64_t)answer->shape.dims[1] * answer->shape.dims[2];
    return answer->values[index % pixels * answer->shape.dims[3] + index / pixels];
}

static bool has_label(const Answer *answer, int label) {
    return answer->values[label] > 1 / (1 + expf(-answer->head->attributes.threshold));
}

static void print_heading(FILE *out, const Answer *answer, const char *heading) {
    char joined[sizeof(ShortText) + LONGEST_NAME];
    snprintf(joined, sizeof joined, "%s%s%s", answer->name ? answer->name : "", answer->name ? "_" : "",
             heading);
    fputc(',', out);
    csv_print_text(out, joined);
}

static void print_headings(const PredictionFormat *format, const Answer *answer) {
    const Names names = answer->head ? answer->head->field->codec.names : (Names){0};
    const int64_t count = shape_count(answer->shape);
    const bool is_class = is_of_kind(answer, TARGET_CLASS),
               has_names = is_class || is_of_kind(answer, TARGET_LABELS);
    if (has_names)
        print_heading(format->out, answer, is_class ? "label" : "labels");
    if (is_class && !format->all_probabilities)
        print_heading(format->out, answer, "probability");
    for (int64_t i = 0; i < count && (!has_names || format->all_probabilities); i++)
        print_heading(format->out, answer,
                      !has_names && count == 1 ? "value"
                      : names.count            ? names.names[i]
                                               : format_short("value%" PRId64, i + 1).text);
}

void prediction_print_header(const PredictionFormat *format) {
    if (format->json)
        return;
    fputs(format->masks ? "input,mask" : "input", format->out);
    for (int output = 0; !format->masks && output < count_outputs(format); output++) {
        const Answer answer = describe_output(format, output);
        print_headings(format, &answer);
    }
    fputc('\n', format->out);
}

static int likeliest(const float *probabilities, int count) {
    int best = 0;
    for (int i = 1; i < count; i++)
        best = probabilities[i] > probabilities[best] ? i : best;
    return best;
}

// The fewest digits, from 7 on, that give the float back.
static double shortened(float value) {
    double scale = pow(10, 6 - floor(log10(fabs((double)value) + 1e-45)));
    for (int more = 0; more < 3; more++, scale *= 10)
        if ((float)(round(value * scale) / scale) == value)
            return round(value * scale) / scale;
    return value;
}

// A program that reads one line for each that it wrote must not meet a label that is a line end.
static void print_label(const PredictionFormat *format, const char *label) {
    char escaped[2 * LONGEST_NAME + 1], *end = escaped;
    if (!format->line_by_line || !strpbrk(label, "\r\n")) {
        csv_print_text(format->out, label);
        return;
    }
    for (; *label && end < escaped + sizeof escaped - 2; label++)
        end = mempcpy(end,
                      *label == '\n'   ? "\\n"
                      : *label == '\r' ? "\\r"
                                       : label,
                      strchr("\r\n", *label) ? 2 : 1);
    *end = '\0';
    csv_print_text(format->out, escaped);
}

// They share one cell, with bars between them.
static bool print_labels(const PredictionFormat *format, const Answer *answer) {
    const Names *names = &answer->head->field->codec.names;
    Pool pool = {0};
    TextBuffer buffer;
    if (!text_buffer_open(&buffer, &pool))
        return false;
    for (int i = 0, found = 0; i < names->count; i++)
        if (has_label(answer, i))
            fprintf(buffer.stream, "%s%s", found++ ? "|" : "", names->names[i]);
    const char *text = text_buffer_close(&buffer);
    if (text)
        print_label(format, text);
    pool_free(&pool);
    return text != NULL;
}

static bool print_cells(const PredictionFormat *format, const Answer *answer) {
    const int64_t count = shape_count(answer->shape);
    const bool is_class = is_of_kind(answer, TARGET_CLASS),
               has_names = is_class || is_of_kind(answer, TARGET_LABELS);
    const int best = is_class ? likeliest(answer->values, (int)count) : -1;
    if (has_names)
        fputc(',', format->out);
    if (is_class)
        print_label(format, answer->head->field->codec.names.names[best]);
    else if (has_names && !print_labels(format, answer))
        return false;
    for (int64_t i = 0; i < count; i++)
        if (!has_names || format->all_probabilities || i == best)
            fprintf(format->out, ",%.9g", shortened(value_at(answer, i)));
    return true;
}

static bool print_csv(const PredictionFormat *format, const char *name, const Query *query, int sample) {
    FILE *out = format->out;
    bool ok = true;
    csv_print_text(out, name);
    if (query->problem) {
        char text[sizeof(Error) + 8];
        snprintf(text, sizeof text, "error: %s", query->problem);
        for (char *c = text; *c; c++) // one line for each input
            *c = (char)(*c == '\n' || *c == '\r' ? ' ' : *c);
        fputc(',', out);
        csv_print_text(out, text);
    }
    for (int output = 0; ok && !query->problem && output < count_outputs(format); output++) {
        const Answer answer = answer_of(format, output, sample);
        ok = print_cells(format, &answer);
    }
    fputc('\n', out);
    return ok;
}

static bool print_event(const PredictionFormat *format, Event event) {
    Sink sink = json_sink(format->out);
    if (!event.broken)
        sink.show(&sink, event.fields); // the caller flushes, once for a batch
    json_decref(event.fields);
    return !(event.broken || sink.broken) || fail("out of memory");
}

static json_t *values_to_json(const Answer *answer) {
    json_t *values = json_array();
    for (int64_t i = 0; i < shape_count(answer->shape); i++)
        values = json_with_item(values, json_real(shortened(value_at(answer, i))));
    return values;
}

static void add_answer(Event *event, const Answer *answer) {
    const int count = answer->shape.dims[answer->shape.rank - 1];
    if (!answer->head) {
        event_value(event, "values", values_to_json(answer));
        event_value(event, "shape", shape_to_json(answer->shape));
        return;
    }
    const Names *names = &answer->head->field->codec.names;
    if (is_of_kind(answer, TARGET_NUMBERS)) {
        event_value(event, "value",
                    count == 1 ? json_real(shortened(*answer->values)) : values_to_json(answer));
        return;
    }
    if (is_of_kind(answer, TARGET_CLASS)) {
        const int best = likeliest(answer->values, count);
        event_text(event, "label", names->names[best]);
        event_real(event, "probability", shortened(answer->values[best]));
    } else {
        json_t *labels = json_array();
        for (int i = 0; i < count; i++)
            labels = has_label(answer, i) ? json_with_item(labels, json_string(names->names[i])) : labels;
        event_value(event, "labels", labels);
    }
    event_value(event, "probabilities", values_to_json(answer));
}

// A lone output's answer lies in the event itself, and named outputs' under their names.
static void add_answers(Event *event, const PredictionFormat *format, int sample) {
    const Heads *heads = &format->predictor->engine->network.heads;
    if (count_outputs(format) == 1) {
        const Answer answer = answer_of(format, 0, sample);
        add_answer(event, &answer);
    }
    if (!heads->count || !heads->items->name)
        return;
    json_t *outputs = json_object();
    for (int i = 0; i < heads->count; i++) {
        const Answer answer = answer_of(format, i, sample);
        Event output = {json_object()};
        add_answer(&output, &answer);
        event->broken |= output.broken;
        outputs = json_with_key(outputs, heads->items[i].name, output.fields);
    }
    event_value(event, "outputs", outputs);
}

bool prediction_print(const PredictionFormat *format, const Query *query, int sample) {
    const ShortText number = format_short("%" PRId64, query->number);
    const char *name = query->name ? query->name : number.text;
    if (!format->json)
        return print_csv(format, name, query, sample);
    Event event = event_new(query->problem ? "error" : "prediction");
    event_text(&event, "input", name);
    if (query->problem)
        event_text(&event, "message", query->problem);
    else
        add_answers(&event, format, sample);
    if (!query->problem && query->tokens.all)
        event_real(&event, "unknown_share", unknown_share(query->tokens));
    if (!query->problem && format->step)
        event_integer(&event, "step", *format->step);
    return print_event(format, event);
}

bool prediction_print_mask(const PredictionFormat *format, const Query *query, const char *mask) {
    if (format->json) {
        Event event = event_new("prediction");
        event_text(&event, "input", query->name);
        event_text(&event, "mask", mask);
        if (format->step)
            event_integer(&event, "step", *format->step);
        return print_event(format, event);
    }
    csv_print_text(format->out, query->name);
    fputc(',', format->out);
    csv_print_text(format->out, mask);
    fputc('\n', format->out);
    return true;
}
