#include "cmd/predict_output.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/report/csv.h"

static void print_names(FILE *out, const Names *names) {
    for (int i = 0; i < names->count; i++) {
        fputc(',', out);
        csv_print_text(out, names->names[i]);
    }
}

void prediction_print_header(const PredictionFormat *format) {
    const Preprocessing *known = format->known;
    FILE *out = format->out;
    if (format->json)
        return;
    fputs(known->classes.count && !format->masks ? "input,label" : "input", out);
    if (format->masks)
        fputs(",mask", out);
    else if (format->all_probabilities)
        print_names(out, &known->classes);
    else if (known->classes.count)
        fputs(",probability", out);
    else if (known->targets.count == 1)
        fputs(",value", out);
    else if (known->table.count)
        print_names(out, &known->table.targets);
    else
        for (int i = 0; i < known->targets.count; i++)
            fprintf(out, ",value%d", i + 1);
    fputc('\n', out);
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

static void print_csv(const PredictionFormat *format, const char *name, const Query *query,
                      const float *answer) {
    const Classes *classes = &format->known->classes;
    FILE *out = format->out;
    csv_print_text(out, name);
    if (query->problem) {
        char text[sizeof(Error) + 8];
        snprintf(text, sizeof text, "error: %s", query->problem);
        for (char *c = text; *c; c++) // one line for each input
            *c = (char)(*c == '\n' || *c == '\r' ? ' ' : *c);
        fputc(',', out);
        csv_print_text(out, text);
    } else {
        int best = likeliest(answer, classes->count);
        if (classes->count) {
            fputc(',', out);
            print_label(format, classes->names[best]);
        }
        for (int i = 0; i < output_count(format->known); i++)
            if (!classes->count || format->all_probabilities || i == best)
                fprintf(out, ",%.9g", shortened(answer[i]));
    }
    fputc('\n', out);
}

static bool print_event(const PredictionFormat *format, Event event) {
    Sink sink = json_sink(format->out);
    if (!event.broken)
        sink.show(&sink, event.fields); // the caller flushes, once for a batch
    json_decref(event.fields);
    return !(event.broken || sink.broken) || fail("out of memory");
}

static bool print_json(const PredictionFormat *format, const char *name, const Query *query,
                       const float *answer) {
    const Classes *classes = &format->known->classes;
    int count = output_count(format->known), best = likeliest(answer, classes->count);
    Event event = event_new(query->problem ? "error" : "prediction");
    event_text(&event, "input", name);
    if (query->problem) {
        event_text(&event, "message", query->problem);
    } else if (count == 1) {
        event_real(&event, "value", shortened(*answer));
    } else {
        json_t *values = json_array();
        for (int i = 0; i < count; i++)
            event_append(&event, values, json_real(shortened(answer[i])));
        if (classes->count) {
            event_text(&event, "label", classes->names[best]);
            event_real(&event, "probability", shortened(answer[best]));
        }
        event_value(&event, classes->count ? "probabilities" : "value", values);
    }
    return print_event(format, event);
}

bool prediction_print(const PredictionFormat *format, const Query *query, const float *answer) {
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, query->number);
    if (format->json)
        return print_json(format, query->name ? query->name : number, query, answer);
    print_csv(format, query->name ? query->name : number, query, answer);
    return true;
}

bool prediction_print_mask(const PredictionFormat *format, const Query *query, const char *mask) {
    if (format->json) {
        Event event = event_new("prediction");
        event_text(&event, "input", query->name);
        event_text(&event, "mask", mask);
        return print_event(format, event);
    }
    csv_print_text(format->out, query->name);
    fputc(',', format->out);
    csv_print_text(format->out, mask);
    fputc('\n', format->out);
    return true;
}
