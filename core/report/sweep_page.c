#include "core/report/sweep_page.h"

#include <math.h>

#include "core/base/path.h"
#include "core/report/means.h"
#include "core/report/overlay.h"
#include "core/report/page.h"
#include "core/report/page_table.h"
#include "core/report/ranking.h"
#include "core/report/sweep_charts.h"

typedef struct {
    Pool pool;
    FILE *out;
    const SweepResults *results;
    const json_t *candidates;
    int count; // of trials
    bool trains;
    Measures scores;
    Measures columns;  // the scores, and then speed and memory
    int *order;        // of the candidates, best first
    int *trial_order;  // the trials of the best candidate first
    int *trial_places; // in that order: the place of each one's candidate
    SweepCharts charts;
} SweepPage;

static bool choose_measures(SweepPage *page) {
    const SweepResults *results = page->results;
    if (!ranking_scores(&page->pool, results->trials, results->score.key.text, false, &page->scores))
        return false;
    for (int i = 0; i < page->scores.count + MEASURE_LOSS; i++) {
        const Measure *measure =
            i < page->scores.count ? &page->scores.items[i] : &usual_measures[i - page->scores.count];
        if (any_trial_has(results->trials, measure->key.text) &&
            !POOL_APPEND(&page->pool, page->columns.items, page->columns.count, *measure))
            return false;
    }
    return true;
}

static const json_t *candidate_at(const SweepPage *page, int place) {
    return json_array_get(page->candidates, (size_t)page->order[place]);
}

// Without a score, the order is that of the sweep.
static bool rank(SweepPage *page) {
    page->order = ranking_order(&page->pool, page->candidates, &page->results->score);
    page->trial_order = POOL_NEW(&page->pool, int, page->count);
    page->trial_places = POOL_NEW(&page->pool, int, page->count);
    if (!page->order || !page->trial_order || !page->trial_places)
        return false;
    for (int place = 0, next = 0; next < page->count; place++) {
        const json_t *numbers = json_object_get(candidate_at(page, place), "trials");
        for (size_t i = 0; i < (page->results->means ? json_array_size(numbers) : 1); i++) {
            page->trial_places[next] = place;
            page->trial_order[next++] = page->results->means
                                            ? (int)json_integer_value(json_array_get(numbers, i)) - 1
                                            : page->order[place];
        }
    }
    return true;
}

// The scores of the best setting.
static bool write_tiles(SweepPage *page) {
    const json_t *best = candidate_at(page, 0);
    const char *label = settings_label(&page->pool, best, NULL);
    if (!label || isnan(ranking_value(best, &page->results->score)))
        return label != NULL;
    fputs("<div class=\"tiles\">\n", page->out);
    for (int i = 0; i < page->scores.count; i++) {
        const Measure *score = &page->scores.items[i];
        if (!isnan(ranking_value(best, score)))
            page_tile(page->out, score->title.text, mean_text(best, score).text, i == 0 ? label : "");
    }
    fputs("</div>\n", page->out);
    return true;
}

// Trials that differ only in their seed have one colour. One with folds is drawn by its first.
static bool draw_curves(SweepPage *page) {
    const SweepResults *results = page->results;
    OverlaidRun *runs = POOL_NEW(&page->pool, OverlaidRun, page->count);
    for (int i = 0; runs && i < page->count; i++) {
        const json_t *trial = json_array_get(results->trials, (size_t)page->trial_order[i]);
        const char *label = settings_label(&page->pool, candidate_at(page, page->trial_places[i]), NULL);
        runs[i] = (OverlaidRun){
            .folder = pool_format(&page->pool, "%s/trial-%d", results->folder, page->trial_order[i] + 1),
            .label = label && !*label ? "each seed" : label,
            .place = page->trial_places[i],
            .batch_size = json_real_at(json_object_get(trial, "settings"), "batch_size")};
        const char *first_fold =
            runs[i].folder ? pool_format(&page->pool, "%s/fold-1", runs[i].folder) : NULL;
        if (!first_fold || !label)
            return false;
        runs[i].folder = path_is_folder(first_fold) ? first_fold : runs[i].folder;
    }
    return runs && overlay_draw(page->out, runs, page->count, &page->scores);
}

// Without `row`, their headings.
static void write_settings(SweepPage *page, const json_t *rows, const json_t *row) {
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach(swept_settings(rows), key, value) {
        page_table_words(page->out, row ? "td" : "th",
                         row ? setting_text(&page->pool, setting_of(row, key)) : key);
    }
}

static void write_name(const SweepPage *page, int place, const char *name) {
    if (page->trains)
        page_table_name(page->out, place, name);
    else
        page_table_words(page->out, "td", name);
}

static bool write_means(SweepPage *page) {
    FILE *out = page->out;
    const json_t *means = page->results->means;
    const Measures *measures = page->scores.count ? &page->scores : &page->columns;
    const double *best = page_table_best(&page->pool, means, measures);
    if (!best)
        return false;
    page_table_begin(out, "Over the seeds", "mean ± standard deviation");
    page_table_words(out, "th", "seeds");
    write_settings(page, means, NULL);
    page_table_headings(out, measures);
    for (int place = 0; place < (int)json_array_size(means); place++) {
        const json_t *mean = candidate_at(page, place);
        page_table_next_row(out);
        write_name(page, place, seeds_text(mean).text);
        write_settings(page, means, mean);
        page_table_measures(out, mean, measures, best);
    }
    page_table_end(out);
    return true;
}

static void write_status(FILE *out, const json_t *trial) {
    const char *fault = trial_fault(trial);
    fprintf(out, "<td class=\"words\"><span class=\"%s\">%s</span> <small>", fault ? "bad" : "",
            fault ? fault : "ok");
    page_text(out, json_text_at(trial, "message"));
    fputs("</small></td>", out);
}

// With seeds no trial is green, since a trial's lead may be its seed's luck.
static bool write_trials(SweepPage *page) {
    FILE *out = page->out;
    const json_t *trials = page->results->trials;
    const double *best = page_table_best(&page->pool, page->results->means ? NULL : trials, &page->columns);
    if (!best)
        return false;
    page_table_begin(out, "Trials", page->results->means ? "" : "the best of each column is green");
    page_table_words(out, "th", "trial");
    write_settings(page, trials, NULL);
    page_table_headings(out, &page->columns);
    page_table_words(out, "th", "ran on");
    page_table_words(out, "th", "status");
    for (int i = 0; i < page->count; i++) {
        const json_t *trial = json_array_get(trials, (size_t)page->trial_order[i]);
        page_table_next_row(out);
        write_name(page, page->trial_places[i], format_short("%d", page->trial_order[i] + 1).text);
        write_settings(page, trials, trial);
        page_table_measures(out, trial, &page->columns, best);
        page_table_words(out, "td", json_text_at(trial, "device"));
        write_status(out, trial);
    }
    page_table_end(out);
    return true;
}

// Many bars say no more than the table does, so a score then has dots, and a sweep that trains no bars.
static bool draw_columns(SweepPage *page, Range columns) {
    enum { MOST_BARS = 12 };
    SweepCharts *charts = &page->charts;
    const bool is_crowded = page->scores.count && !charts->x_key && charts->count > MOST_BARS;
    const double *best = page_table_best(&page->pool, page->candidates, &page->columns);
    fputs("<div class=\"cards even\">\n", page->out);
    for (int64_t i = columns.begin; best && json_object_size(charts->swept) && i < columns.end; i++) {
        if (!isnan(best[i]) && !is_crowded)
            sweep_charts_draw(charts, page->out, &page->columns.items[i]);
        else if (!isnan(best[i]) && i == 0)
            sweep_charts_scatter(charts, page->out, page->columns.items);
    }
    fputs("</div>\n", page->out);
    return best != NULL;
}

static bool write_body(SweepPage *page) {
    fprintf(page->out, "<p>%s trial%s</p>\n", format_count(page->count).text, plural(page->count));
    if (!write_tiles(page))
        return false;
    page_advice(page->out, page->results->advice);
    if (page->trains && !draw_curves(page))
        return false;
    if (page->results->means && !write_means(page))
        return false;
    return draw_columns(page, (Range){0, page->scores.count}) && write_trials(page) &&
           draw_columns(page, (Range){page->scores.count, page->columns.count});
}

bool sweep_page_write(const char *path, const SweepResults *results) {
    SweepPage page = {.results = results,
                      .candidates = sweep_candidates(results),
                      .count = (int)json_array_size(results->trials),
                      .trains = any_trial_has(results->trials, "out")};
    Page file;
    bool ok = choose_measures(&page) && rank(&page) &&
              sweep_charts_plan(&page.charts, &page.pool, page.candidates) &&
              page_begin(&file, path, (PageHead){results->name, "sweep", ""});
    if (ok) {
        page.out = file.out;
        ok = page_finish(&file, write_body(&page));
    }
    pool_free(&page.pool);
    return ok;
}
