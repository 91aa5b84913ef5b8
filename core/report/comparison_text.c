#include "core/report/comparison_text.h"

#include <string.h>

#include "core/base/encoding.h"
#include "core/report/means.h"
#include "core/report/ranking.h"
#include "core/report/terminal.h"
#include "core/report/text_table.h"

// The page has the rest.
enum { MOST_SETTINGS = 4, WIDEST_SETTING = 24 };

bool comparison_columns(Pool *pool, const json_t *fields, bool all_scores, Measures *columns) {
    const json_t *runs = json_object_get(fields, "runs");
    bool lacks_scores = false;
    for (size_t i = 0; i < json_array_size(runs); i++)
        lacks_scores |= !json_object_get(json_array_get(runs, i), "best_step");
    return ranking_scores(pool, runs, json_text_at(fields, "monitor"), all_scores, columns) &&
           (!lacks_scores || POOL_APPEND(pool, columns->items, columns->count, training_loss)) &&
           POOL_APPEND(pool, columns->items, columns->count, usual_measures[MEASURE_TIME]);
}

const char *comparison_setting(Pool *pool, const json_t *run, const char *key) {
    return setting_of(run, key) ? setting_text(pool, setting_of(run, key)) : "-";
}

ShortText comparison_count(const json_t *run, const char *key) {
    return json_is_integer(json_object_get(run, key)) ? format_count_at(run, key) : format_short("-");
}

const char *comparison_status(const json_t *run) {
    return reason_in_words(json_text_at(run, "status"));
}

// The bytes that all the runs' values of a setting start with, in whole words.
static size_t shared_start(Pool *pool, const json_t *runs, const char *key, const char *text) {
    size_t shared = strlen(text);
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *value = setting_of(json_array_get(runs, i), key);
        const char *other = value ? setting_text(pool, value) : text;
        while (strncmp(text, other, shared) != 0)
            shared--;
    }
    while (shared && !strchr("/ ", text[shared - 1]))
        shared--;
    return shared;
}

// Long values, such as paths and lists of layers, are cut to where they begin to differ.
static const char *short_setting(Pool *pool, const json_t *runs, const json_t *run, const char *key) {
    const char *text = comparison_setting(pool, run, key);
    if (count_characters(text) <= WIDEST_SETTING)
        return text;
    Pool scratch = {0};
    const char *start = text + shared_start(&scratch, runs, key, text), *end = start;
    pool_free(&scratch);
    for (int characters = 0; *end && (characters < WIDEST_SETTING - 3 || is_continuation(*end)); end++)
        characters += !is_continuation(*end);
    return pool_format(pool, "%s%.*s%s", start > text ? "..." : "", (int)(end - start), start,
                       *end ? "..." : "");
}

// Without `row`, the header.
static void add_name(TextTable *table, const json_t *row, const char *heading) {
    text_table_words(table, comparison_is_best(row) ? "*" : "");
    text_table_words(table, row ? json_text_at(row, "run") : heading);
}

static void add_measures(TextTable *table, const json_t *row, const Measures *columns) {
    for (const Measure *measure = columns->items; measure < columns->items + columns->count; measure++)
        text_table_figure(table, (row ? mean_text(row, measure) : measure->heading).text);
}

static void add_run(TextTable *table, const json_t *fields, const Measures *columns, const json_t *run) {
    const json_t *keys = json_object_get(fields, "differing"), *runs = json_object_get(fields, "runs");
    add_name(table, run, "run");
    for (size_t i = 0; i < json_array_size(keys) && i < MOST_SETTINGS; i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        text_table_words(table, run ? short_setting(&table->pool, runs, run, key) : key);
    }
    if (json_integer_at(fields, "splits") > 1)
        text_table_figure(table, run ? comparison_count(run, "split").text : "split");
    if (json_integer_at(fields, "splits") > 0)
        text_table_figure(table, run ? comparison_count(run, "best_step").text : "best step");
    add_measures(table, run, columns);
    text_table_words(table,
                     strcmp(json_text_at(run, "status"), "completed") == 0 ? "" : comparison_status(run));
    text_table_end_row(table);
}

static void add_mean(TextTable *table, const json_t *fields, const Measures *columns, const json_t *mean) {
    (void)fields;
    add_name(table, mean, "mean ± standard deviation");
    text_table_figure(table, mean ? comparison_count(mean, "folds").text : "folds");
    add_measures(table, mean, columns);
    text_table_end_row(table);
}

static void print_rows(Sink *sink, const json_t *fields, const char *key,
                       void (*add_row)(TextTable *, const json_t *, const Measures *, const json_t *)) {
    const json_t *rows = json_object_get(fields, key);
    TextTable table = {.has_header = true};
    Measures columns;
    if (!json_array_size(rows))
        return;
    table.broken = !comparison_columns(&table.pool, fields, false, &columns);
    add_row(&table, fields, &columns, NULL);
    for (size_t i = 0; i < json_array_size(rows); i++)
        add_row(&table, fields, &columns, json_array_get(rows, i));
    text_table_print(&table, sink);
    fputc('\n', sink->stream);
}

void comparison_print(Sink *sink, const json_t *fields) {
    const int hidden = (int)json_array_size(json_object_get(fields, "differing")) - MOST_SETTINGS;
    FILE *out = sink->stream;
    print_rows(sink, fields, "runs", add_run);
    print_rows(sink, fields, "means", add_mean);
    fputs("the curves", out);
    if (hidden > 0)
        fprintf(out, ", and %d more setting%s that differ%s,", hidden, hidden > 1 ? "s" : "",
                hidden > 1 ? "" : "s");
    fputs(" are in ", out);
    print_on_one_line(out, json_text_at(fields, "page"));
    fputc('\n', out);
    print_on_one_line(out, json_text_at(fields, "advice"));
    fputs(*json_text_at(fields, "advice") ? "\n" : "", out);
}
