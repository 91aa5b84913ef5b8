#include "core/report/sweep_report.h"

#include <string.h>

#include "core/base/encoding.h"
#include "core/base/file.h"
#include "core/base/text_buffer.h"
#include "core/report/csv.h"
#include "core/report/means.h"
#include "core/report/page.h"
#include "core/report/ranking.h"
#include "core/report/terminal.h"
#include "core/report/text_table.h"
#include "core/report/trial_text.h"

enum { DEVICE_WIDTH = 6, MEASURE_WIDTH = 10 };

static void print_cell(FILE *out, const char *text, int width) {
    print_padded(out, text, width);
    fputs("  ", out);
}

static void print_settings(FILE *out, const json_t *planned, const json_t *trial, bool header) {
    json_t *settings = json_object_get(trial, "settings"), *value = NULL;
    const char *key = NULL;
    json_object_foreach(settings, key, value) {
        Pool pool = {0};
        int64_t width = count_characters(key);
        for (size_t i = 0; i < json_array_size(planned); i++)
            width = max64(width, count_characters(
                                     setting_text(&pool, json_object_get(json_array_get(planned, i), key))));
        print_cell(out, header ? key : setting_text(&pool, value), (int)width);
        pool_free(&pool);
    }
    if (!json_object_get(settings, "device"))
        print_cell(out, header ? "device" : json_text_at(trial, "device"), DEVICE_WIDTH);
}

// One score takes the last column, since a first trial that fails does not say which there will be.
static void print_measures(FILE *out, const json_t *trial, bool header, bool trains) {
    for (int column = 0; column <= (trains ? USUAL_MEASURES : MEASURE_MEMORY); column++) {
        const Measure measure = column < USUAL_MEASURES ? usual_measures[column] : measure_leading(trial);
        fprintf(out, "%s%*s", column ? " " : "", MEASURE_WIDTH,
                header ? measure.heading.text : measure_text(trial, &measure).text);
    }
}

void sweep_print_row(FILE *out, const json_t *planned, const json_t *trial, bool with_header, bool trains) {
    if (with_header) {
        fputs(takes_colour(out) ? "\x1b[1m" : "", out);
        print_settings(out, planned, trial, true);
        print_measures(out, trial, true, trains);
        fputs(takes_colour(out) ? "\x1b[0m\n" : "\n", out);
    }
    print_settings(out, planned, trial, false);
    print_measures(out, trial, false, trains);
    if (trial_fault(trial)) {
        fprintf(out, "  %s%s", trial_fault(trial), *json_text_at(trial, "message") ? ": " : "");
        print_on_one_line(out, json_text_at(trial, "message"));
    }
    fputc('\n', out);
}

// Without `mean`, the header.
static void add_mean(TextTable *table, json_t *swept, const Measures *measures, const json_t *mean) {
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach(swept, key, value) {
        text_table_words(table, mean ? setting_text(&table->pool, setting_of(mean, key)) : key);
    }
    text_table_figure(table, mean ? seeds_text(mean).text : "seeds");
    for (const Measure *measure = measures->items; measure < measures->items + measures->count; measure++)
        text_table_figure(table, (mean ? mean_text(mean, measure) : measure->heading).text);
    text_table_end_row(table);
}

void sweep_print_means(Sink *sink, const json_t *means, const char *deciding) {
    TextTable table = {.has_header = true};
    json_t *swept = swept_settings(means);
    Measures measures;
    table.broken = !ranking_scores(&table.pool, means, deciding, false, &measures) ||
                   (!measures.count && !POOL_APPEND(&table.pool, measures.items, measures.count,
                                                    usual_measures[MEASURE_THROUGHPUT]));
    fputs("\nmean ± standard deviation over the seeds:\n", sink->stream);
    add_mean(&table, swept, &measures, NULL);
    for (size_t i = 0; i < json_array_size(means); i++)
        add_mean(&table, swept, &measures, json_array_get(means, i));
    text_table_print(&table, sink);
}

static void write_csv_value(FILE *out, const json_t *value) {
    Pool pool = {0};
    csv_print_text(out, setting_text(&pool, value));
    pool_free(&pool);
}

static void write_csv_cell(FILE *out, const json_t *swept, const json_t *trial, const char *key) {
    const json_t *value = json_object_get(trial, key);
    if (!trial) // `device` can be a setting too, and names must not repeat
        fprintf(out, "%s%s", json_object_get(swept, key) ? "used_" : "", key);
    else if (json_is_real(value))
        fprintf(out, "%.10g", json_real_value(value));
    else if (!json_is_null(value))
        write_csv_value(out, value);
}

// Other scores come after these, so that a script can go by a column's place.
static const struct {
    const char *key;
    bool is_optional;
} first_columns[] = {{"status"},         {"device"},        {"samples_per_s"},        {"epoch_seconds"},
                     {"memory_bytes"},   {"seconds", true}, {"val_loss", true},       {"val_accuracy", true},
                     {"val_rmse", true}, {"val_mae", true}, {"val_perplexity", true}, {"val_miou", true},
                     {"out", true},      {"message"}};

static bool is_among_first(const char *key) {
    for (int i = 0; i < COUNT_OF(first_columns); i++)
        if (strcmp(first_columns[i].key, key) == 0)
            return true;
    return false;
}

// Without `trial`, the header.
static void write_csv_row(FILE *out, const json_t *trials, const Measures *measures, const json_t *trial) {
    json_t *swept = swept_settings(trials), *value = NULL;
    const char *key = NULL;
    json_object_foreach(swept, key, value) {
        if (trial)
            write_csv_value(out, setting_of(trial, key));
        else
            csv_print_text(out, key);
        fputc(',', out);
    }
    for (int i = 0; i < COUNT_OF(first_columns); i++)
        if (!first_columns[i].is_optional || any_trial_has(trials, first_columns[i].key)) {
            fputs(i ? "," : "", out);
            write_csv_cell(out, swept, trial, first_columns[i].key);
        }
    for (const Measure *measure = measures->items; measure < measures->items + measures->count; measure++)
        if (!is_among_first(measure->key.text) && any_trial_has(trials, measure->key.text)) {
            fputc(',', out);
            write_csv_cell(out, swept, trial, measure->key.text);
        }
    fputc('\n', out);
}

static bool write_csv(Pool *pool, const char *path, const json_t *trials) {
    Measures measures;
    TextBuffer buffer;
    if (!measures_list(pool, trials, &measures) || !text_buffer_open(&buffer, pool))
        return false;
    write_csv_row(buffer.stream, trials, &measures, NULL);
    for (size_t i = 0; i < json_array_size(trials); i++)
        write_csv_row(buffer.stream, trials, &measures, json_array_get(trials, i));
    const char *text = text_buffer_close(&buffer);
    return text && file_replace(path, text);
}

bool sweep_write(const SweepResults *results) {
    Pool pool = {0};
    const char *table = pool_format(&pool, "%s/sweep.csv", results->folder);
    const char *page = pool_format(&pool, "%s/sweep.html", results->folder);
    bool ok = table && page && write_csv(&pool, table, results->trials) && sweep_page_write(page, results);
    pool_free(&pool);
    return ok;
}
