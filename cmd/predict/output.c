#include "cmd/predict/output.h"

#include <inttypes.h>
#include <string.h>

#include "cmd/predict/answer.h"
#include "cmd/predict/digits.h"
#include "cmd/predict/json_output.h"
#include "core/report/csv.h"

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
    const bool is_class = answer_is(answer, TARGET_CLASS),
               has_names = is_class || answer_is(answer, TARGET_LABELS);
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

// They come last, so that the other columns keep their places.
static void print_truth_headings(const PredictionFormat *format) {
    const Heads *heads = format->judged;
    for (const Head *head = heads->items; head < heads->items + heads->count; head++) {
        const Names *names = &head->field->codec.names;
        const Answer named = {.name = heads->count > 1 ? head->name : NULL};
        const int count = head_type(head)->target == TARGET_NUMBERS ? head_width(head) : 1;
        for (int i = 0; i < count; i++) {
            char heading[sizeof "truth_" + LONGEST_NAME] = "truth";
            if (count > 1)
                snprintf(heading, sizeof heading, "truth_%s",
                         names->count ? names->names[i] : format_short("value%d", i + 1).text);
            print_heading(format->out, &named, heading);
        }
    }
}

void prediction_print_header(const PredictionFormat *format) {
    if (format->json)
        return;
    fputs(format->masks   ? "input,mask"
          : format->boxes ? "input,label,score,left,top,right,bottom"
                          : "input",
          format->out);
    for (int output = 0; !format->masks && !format->boxes && output < answer_count(format->predictor);
         output++) {
        const Answer answer = answer_describe(format->predictor, output);
        print_headings(format, &answer);
    }
    if (format->judged && !format->boxes)
        print_truth_headings(format);
    fputc('\n', format->out);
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
    Pool pool = {0};
    const char *text = answer_join_labels(&pool, answer, "|");
    if (text)
        print_label(format, text);
    pool_free(&pool);
    return text != NULL;
}

static bool print_cells(const PredictionFormat *format, const Answer *answer) {
    const int64_t count = shape_count(answer->shape);
    const bool is_class = answer_is(answer, TARGET_CLASS),
               has_names = is_class || answer_is(answer, TARGET_LABELS);
    const int best = is_class ? answer_likeliest(answer) : -1;
    if (has_names)
        fputc(',', format->out);
    if (is_class)
        print_label(format, answer->head->field->codec.names.names[best]);
    else if (has_names && !print_labels(format, answer))
        return false;
    for (int64_t i = 0; i < count; i++)
        if (!has_names || format->all_probabilities || i == best) {
            fputc(',', format->out);
            fputs(format_float(answer_value(answer, i)).text, format->out);
        }
    return true;
}

static bool print_truth(FILE *out, const json_t *truth) {
    const json_t *first = json_array_get(truth, 0);
    if (first && !json_is_string(first)) {
        for (size_t i = 0; i < json_array_size(truth); i++)
            print_truth(out, json_array_get(truth, i));
        return true;
    }
    Pool pool = {0};
    const char *text = json_is_string(truth) ? json_string_value(truth) : "";
    for (size_t i = 0; text && i < json_array_size(truth); i++)
        text = pool_format(&pool, "%s%s%s", text, i ? "|" : "", json_string_value(json_array_get(truth, i)));
    fputc(',', out);
    if (json_is_number(truth))
        fputs(format_float((float)json_number_value(truth)).text, out);
    else if (text)
        csv_print_text(out, text);
    pool_free(&pool);
    return text != NULL;
}

static bool end_row(FILE *out, const Query *query) {
    json_t *truths =
        query->truths && !query->problem ? json_parse(query->truths, strlen(query->truths), 0) : NULL;
    bool ok = truths || !query->truths || query->problem;
    for (size_t i = 0; ok && i < json_array_size(truths); i++)
        ok = print_truth(out, json_array_get(truths, i));
    json_decref(truths);
    fputc('\n', out);
    return ok;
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
    for (int output = 0; ok && !query->problem && output < answer_count(format->predictor); output++) {
        const Answer answer = answer_of(format->predictor, output, sample);
        ok = print_cells(format, &answer);
    }
    return ok && end_row(out, query);
}

bool prediction_print(const PredictionFormat *format, const Query *query, int sample) {
    const ShortText number = format_short("%" PRId64, query->number);
    const char *name = query->name ? query->name : number.text;
    if (!format->json)
        return print_csv(format, name, query, sample);
    return query->problem
               ? json_print_problem(format->out, name, query->problem)
               : json_print_answers(format->out, name, format->predictor, sample, query, format->step);
}

bool prediction_print_mask(const PredictionFormat *format, const Query *query, const char *mask) {
    if (format->json)
        return json_print_mask(format->out, query, mask, format->step);
    csv_print_text(format->out, query->name);
    fputc(',', format->out);
    csv_print_text(format->out, mask);
    return end_row(format->out, query);
}

// A row for each box, or one with empty cells for none. Line by line, a photo's boxes share one row.
bool prediction_print_boxes(const PredictionFormat *format, const Query *query, int sample,
                            const char *drawing) {
    FILE *out = format->out;
    const Answer answer = answer_of(format->predictor, 0, sample);
    const int count = answer_detections(&answer);
    if (format->json)
        return json_print_boxes(out, query, &answer, drawing, format->step);
    csv_print_text(out, query->name);
    for (int i = 0; i < count; i++) {
        const Detection found = answer_detection(&answer, query, i);
        if (i > 0 && !format->line_by_line) {
            fputc('\n', out);
            csv_print_text(out, query->name);
        }
        fputc(',', out);
        print_label(format, found.name);
        fprintf(out, ",%s", format_float(found.score).text);
        for (int side = 0; side < COUNT_OF(found.sides); side++)
            fprintf(out, ",%s", format_float(found.sides[side]).text);
    }
    fputs(count || format->line_by_line ? "\n" : ",,,,,,\n", out);
    return true;
}
