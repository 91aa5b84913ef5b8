#include "core/report/comparison_page.h"

#include <math.h>
#include <string.h>

#include "core/base/encoding.h"
#include "core/report/chart.h"
#include "core/report/comparison_text.h"
#include "core/report/overlay.h"
#include "core/report/page.h"
#include "core/report/page_table.h"
#include "core/report/ranking.h"

typedef struct {
    Pool pool;
    FILE *out;
    const json_t *fields, *runs, *means, *keys;
    int count;
    Measures scores, columns;
    int *places;             // of each run, which gives its colour
    OverlaidRun *curves;     // in the order of their places
    bool has_settings_apart; // there are too many for the table of runs
} ComparisonPage;

static const json_t *run_at(const ComparisonPage *page, int index) {
    return json_array_get(page->runs, (size_t)index);
}

static const char *key_at(const ComparisonPage *page, size_t index) {
    return json_string_value(json_array_get(page->keys, index));
}

// Folds have one colour where there is something else to tell them from.
static const char *label_of(const ComparisonPage *page, const json_t *run) {
    const bool shares = *json_text_at(run, "fold_of") &&
                        json_integer_at(json_array_get(page->means, 0), "folds") < page->count;
    return json_text_at(run, shares ? "fold_of" : "run");
}

// The runs keep their order while the colours last, and otherwise the best get them.
static bool give_places(ComparisonPage *page, const char *const *folders) {
    const bool ranks = page->count > CHART_COLOURS && page->scores.count;
    const int *order = ranking_order(&page->pool, page->runs, ranks ? page->scores.items : &(Measure){0});
    page->places = POOL_NEW(&page->pool, int, page->count);
    page->curves = POOL_NEW(&page->pool, OverlaidRun, page->count);
    bool *is_placed = POOL_NEW(&page->pool, bool, page->count);
    if (!order || !page->places || !page->curves || !is_placed)
        return false;
    for (int i = 0, place = 0, placed = 0; i < page->count; i++) {
        const char *label = label_of(page, run_at(page, order[i]));
        if (is_placed[order[i]])
            continue;
        for (int run = 0; run < page->count; run++)
            if (!is_placed[run] && strcmp(label_of(page, run_at(page, run)), label) == 0) {
                is_placed[run] = true;
                page->places[run] = place;
                page->curves[placed++] =
                    (OverlaidRun){folders[run], label, place, json_real_at(run_at(page, run), "batch_size")};
            }
        place++;
    }
    return true;
}

static bool settings_fit_beside_scores(ComparisonPage *page) {
    enum { MOST_CHARACTERS = 56 };
    int64_t characters = 0;
    for (size_t key = 0; key < json_array_size(page->keys) && characters <= MOST_CHARACTERS; key++) {
        int64_t widest = count_characters(key_at(page, key));
        for (int i = 0; i < page->count; i++)
            widest =
                max64(widest,
                      count_characters(comparison_setting(&page->pool, run_at(page, i), key_at(page, key))));
        characters += widest + 2;
    }
    return characters <= MOST_CHARACTERS;
}

// Without `run`, their headings.
static void write_settings(ComparisonPage *page, const json_t *run) {
    for (size_t i = 0; i < json_array_size(page->keys); i++)
        page_table_words(page->out, run ? "td" : "th",
                         run ? comparison_setting(&page->pool, run, key_at(page, i)) : key_at(page, i));
}

static void write_status(FILE *out, const json_t *row) {
    fprintf(out, "<td style=\"text-align:left\">%s%s</td>", comparison_status(row),
            comparison_is_best(row) ? " <span class=\"status good\">best</span>" : "");
}

// Nothing is green where scores cannot be compared.
static double *best_values(ComparisonPage *page, const json_t *rows, bool comparable) {
    return page_table_best(&page->pool, comparable && json_array_size(rows) > 1 ? rows : NULL,
                           &page->columns);
}

static bool write_runs(ComparisonPage *page) {
    static const char *const counts[][2] = {
        {"split", "split"}, {"step", "steps"}, {"best_step", "best step"}};
    FILE *out = page->out;
    const int first_count = json_integer_at(page->fields, "splits") > 1 ? 0 : 1;
    const double *best = best_values(page, page->runs, first_count);
    if (!best)
        return false;
    page_table_begin(out, "Runs",
                     json_array_size(page->keys) || page->count == 1
                         ? "each at its best validation"
                         : "each at its best validation; no setting differs");
    page_table_words(out, "th", "run");
    if (!page->has_settings_apart)
        write_settings(page, NULL);
    for (int i = first_count; i < COUNT_OF(counts); i++)
        fprintf(out, "<th>%s</th>", counts[i][1]);
    page_table_headings(out, &page->columns);
    page_table_words(out, "th", "status");
    for (int index = 0; index < page->count; index++) {
        const json_t *run = run_at(page, index);
        page_table_next_row(out);
        page_table_name(out, page->places[index], json_text_at(run, "run"));
        if (!page->has_settings_apart)
            write_settings(page, run);
        for (int i = first_count; i < COUNT_OF(counts); i++)
            fprintf(out, "<td>%s</td>", comparison_count(run, counts[i][0]).text);
        page_table_measures(out, run, &page->columns, best);
        write_status(out, run);
    }
    page_table_end(out);
    return true;
}

static bool write_means(ComparisonPage *page) {
    FILE *out = page->out;
    const double *best = best_values(page, page->means, json_flag_at(page->fields, "comparable"));
    if (!best || !json_array_size(page->means))
        return best != NULL;
    page_table_begin(out, "Over the folds", "mean ± standard deviation");
    page_table_words(out, "th", "folder");
    fputs("<th>folds</th>", out);
    page_table_headings(out, &page->columns);
    page_table_words(out, "th", "");
    for (size_t i = 0; i < json_array_size(page->means); i++) {
        const json_t *mean = json_array_get(page->means, i);
        page_table_next_row(out);
        page_table_words(out, "td", json_text_at(mean, "run"));
        fprintf(out, "<td>%s</td>", comparison_count(mean, "folds").text);
        page_table_measures(out, mean, &page->columns, best);
        write_status(out, mean);
    }
    page_table_end(out);
    return true;
}

// Whichever there are fewer of, runs or settings, go across.
static void write_settings_apart(ComparisonPage *page) {
    FILE *out = page->out;
    const bool runs_go_across = (size_t)page->count <= json_array_size(page->keys);
    page_table_begin(out, "Settings that differ", "");
    page_table_words(out, "th", runs_go_across ? "setting" : "run");
    if (!runs_go_across)
        write_settings(page, NULL);
    for (int i = 0; i < page->count; i++) {
        if (!runs_go_across)
            page_table_next_row(out);
        page_table_name(out, page->places[i], json_text_at(run_at(page, i), "run"));
        if (!runs_go_across)
            write_settings(page, run_at(page, i));
    }
    for (size_t key = 0; runs_go_across && key < json_array_size(page->keys); key++) {
        page_table_next_row(out);
        page_table_words(out, "th", key_at(page, key));
        for (int i = 0; i < page->count; i++)
            page_table_words(out, "td", comparison_setting(&page->pool, run_at(page, i), key_at(page, key)));
    }
    page_table_end(out);
}

// A long table would push the curves out of sight, so it then follows them.
static bool write_body(ComparisonPage *page) {
    enum { SHORT_TABLE = 12 };
    const bool table_leads = page->count <= SHORT_TABLE;
    fprintf(page->out, "<p>%s run%s</p>\n", format_count(page->count).text, plural(page->count));
    page_advice(page->out, json_text_at(page->fields, "advice"));
    if (!write_means(page) || (table_leads && !write_runs(page)))
        return false;
    if (!overlay_draw(page->out, page->curves, page->count, &page->scores) ||
        (!table_leads && !write_runs(page)))
        return false;
    if (page->has_settings_apart)
        write_settings_apart(page);
    return true;
}

bool comparison_page_write(const char *path, const json_t *fields, const char *const *folders) {
    ComparisonPage page = {.fields = fields,
                           .runs = json_object_get(fields, "runs"),
                           .means = json_object_get(fields, "means"),
                           .keys = json_object_get(fields, "differing")};
    page.count = (int)json_array_size(page.runs);
    page.has_settings_apart = !settings_fit_beside_scores(&page);
    const PageHead head = json_flag_at(fields, "comparable")
                              ? (PageHead){"Comparison", "comparable", "good"}
                              : (PageHead){"Comparison", "different data or splits", "bad"};
    Page file;
    bool ok =
        ranking_scores(&page.pool, page.runs, json_text_at(fields, "monitor"), false, &page.scores) &&
        comparison_columns(&page.pool, fields, true, &page.columns) && give_places(&page, folders) &&
        page_begin(&file, path,
                   json_integer_at(fields, "splits") ? head : (PageHead){"Comparison", "not validated", ""});
    if (ok) {
        page.out = file.out;
        ok = page_finish(&file, write_body(&page));
    }
    pool_free(&page.pool);
    return ok;
}
