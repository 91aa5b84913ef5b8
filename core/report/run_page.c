#include "core/report/run_page.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/file.h"
#include "core/base/path.h"
#include "core/report/sample_figure.h"
#include "core/report/time_kinds.h"

// Comments by which a resume finds its way in the earlier page. Users' text is escaped, so it holds none.
static const char best_begins[] = "<!-- best at step ", best_ends[] = "<!-- best ends -->";

static ShortText end_comment(const char *reason, int64_t step) {
    return format_short("<!-- %.20s at step %" PRId64 " -->", reason, step);
}

void run_page_recall(RunPage *page, Pool *pool) {
    enum { LARGEST_PAGE = 16 << 20 };
    page->earlier = file_read_whole(pool, page->path, LARGEST_PAGE, &(int64_t){0});
}

bool run_page_had_ended(const RunPage *page, const char *reason, int64_t step) {
    const char *const reasons[] = {reason, "completed", "early_stop"};
    for (int i = 0; page->earlier && i < COUNT_OF(reasons); i++)
        if (strstr(page->earlier, end_comment(reasons[i], step).text))
            return true;
    return false;
}

static ShortText format_whole(double count) {
    return format_count(llround(count));
}

static PageHead head_of(const RunPage *page) {
    const char *reason = json_text_at(page->done, "reason");
    if (!page->done && page->stopped)
        return (PageHead){.status = "failed", .tone = "bad"};
    if (!page->done)
        return (PageHead){.status = "running", .tone = "busy", .reloads = true};
    const bool has_ended = strcmp(reason, "completed") == 0 || strcmp(reason, "early_stop") == 0;
    return (PageHead){.status = reason_in_words(reason),
                      .tone = has_ended                         ? "good"
                              : strcmp(reason, "diverged") == 0 ? "bad"
                                                                : ""};
}

static void write_setup(FILE *out, const json_t *start) {
    int64_t threads = json_integer_at(start, "threads");
    fprintf(out, "<p>%s parameters &middot; ", format_count_at(start, "parameters").text);
    page_text(out, json_text_at(start, "device"));
    if (strcmp(json_text_at(start, "device"), "cpu") == 0)
        fprintf(out, ", %s thread%s", format_count(threads).text, plural(threads));
    fputs(", ", out);
    page_text(out, json_text_at(start, "precision"));
    fprintf(out, " &middot; %s &middot; %s training and %s validation samples &middot; batches of %s",
            format_bytes_at(start, "memory_bytes").text, format_count_at(start, "train_samples").text,
            format_count_at(start, "val_samples").text, format_count_at(start, "batch_size").text);
    if (json_integer_at(start, "micro_batch") < json_integer_at(start, "batch_size"))
        fprintf(out, ", in passes of %s", format_count_at(start, "micro_batch").text);
    fputs("</p>\n", out);
}

// The user's own name for an output keeps its case, and so does mAP.
static ShortText heading_of(const ListedMetric *metric) {
    ShortText title = metric_title(metric);
    if (!*metric->output && !isupper(title.text[1]))
        *title.text = (char)toupper(*title.text);
    return title;
}

// A tile for each output.
static void write_reading(FILE *out, const json_t *metrics, Phase phase, Reading reading) {
    for (int output = 0, index; reading.step > 0 && (index = metric_leading(metrics, phase, output)) >= 0;
         output++) {
        const ListedMetric metric = metric_at(metrics, index);
        page_tile(out,
                  format_short("%s %s", phase == PHASE_TRAINING ? "Training" : "Last validation",
                               metric_title(&metric).text)
                      .text,
                  metric_figure(&metric, reading.values[index]).text,
                  format_short("loss %s at step %s", format_figure(reading.values[0]).text,
                               format_whole(reading.step).text)
                      .text);
    }
}

// A tile for each metric. With several outputs, only those that are drawn.
void run_page_write_scores(FILE *out, const json_t *metrics, const double *values, const char *caption) {
    fputs("<div class=\"tiles\">\n", out);
    for (int i = 0; i < metrics_count(metrics); i++) {
        const ListedMetric metric = metric_at(metrics, i);
        if (!isnan(values[i]) && (!*metric.output || metric.is_drawn || metric.is_baseline))
            page_tile(out, heading_of(&metric).text, metric_figure(&metric, values[i]).text,
                      metric.is_baseline ? "without a model" : caption);
    }
    fputs("</div>\n", out);
}

static void write_tiles(FILE *out, const RunPage *page) {
    const History *history = &page->history;
    double step = fmax(fmax(history->training.step, history->validation.step),
                       json_real_at(page->done ? page->done : page->start, "step"));
    double seconds = fmax(history->seconds, json_real_at(page->done, "seconds"));
    double steps_left = json_real_at(page->start, "steps") - step;
    bool forecasts = !page->done && !page->stopped && seconds > 0 && step > 0 && steps_left > 0;
    if (history->best.step > 0)
        run_page_write_scores(out, history->metrics, history->best.values,
                              format_short("best, at step %s", format_whole(history->best.step).text).text);
    fputs("<div class=\"tiles\">\n", out);
    if (history->validation.step != history->best.step)
        write_reading(out, history->metrics, PHASE_VALIDATION, history->validation);
    write_reading(out, history->metrics, PHASE_TRAINING, history->training);
    page_tile(out, "Step", format_whole(step).text,
              format_short("of %s, epoch %s of %s", format_count_at(page->start, "steps").text,
                           format_whole(fmax(history->epoch, 1)).text,
                           format_count_at(page->start, "epochs").text)
                  .text);
    page_tile(out, "Time", format_duration(seconds).text,
              forecasts
                  ? format_short("about %s left", format_duration(seconds / step * steps_left).text).text
                  : "");
    if (history->training.step > 0)
        page_tile(out, "Throughput", format_figure(history->samples_per_s).text, "samples a second");
    fputs("</div>\n", out);
}

static void draw_curves(FILE *out, const RunPage *page, LineChart chart, const Curve *curves, int count) {
    static const Series looks[TRACK_COUNT] = {
        [TRACK_INTERVAL] = {"training, by interval", .colour = 0, .faint = true},
        [TRACK_EPOCH] = {"training, by epoch", .colour = 0},
        [TRACK_BACKGROUND] = {"background sample", .colour = 1, .faint = true},
        [TRACK_VALIDATION] = {"validation", .colour = 1},
    };
    Series series[TRACK_COUNT];
    for (int track = 0; track < count; track++) {
        series[track] = count > 1 ? looks[track] : (Series){0};
        series[track].points = curves[track].points;
        series[track].count = curves[track].count;
    }
    chart.x_label = "step";
    chart.x_scale = SCALE_WHOLE;
    chart.series = series;
    chart.count = count;
    chart.mark = fmax(page->history.best.step, json_real_at(page->done, "best_step"));
    chart.mark_label = count == TRACK_COUNT && chart.mark > 0 ? "best" : NULL;
    chart_lines(out, &chart);
}

static void draw_history(FILE *out, const RunPage *page) {
    const History *history = &page->history;
    for (int i = 0; i < metrics_count(history->metrics); i++) {
        const ListedMetric metric = metric_at(history->metrics, i);
        const ShortText title = heading_of(&metric);
        if (metric.is_drawn)
            draw_curves(out, page,
                        (LineChart){title.text, .y_scale = metric.is_share ? SCALE_SHARE : SCALE_AUTO},
                        history->curves[i], TRACK_COUNT);
    }
    draw_curves(out, page, (LineChart){"Learning rate", .y_scale = SCALE_FROM_ZERO}, &history->rate, 1);
    draw_curves(out, page, (LineChart){"Samples a second", .y_scale = SCALE_FROM_ZERO}, history->throughput,
                COUNT_OF(history->throughput));
}

// Until a resumed run has a new best, it shows the earlier one, unless that is from past the checkpoint.
static void write_best(FILE *out, const RunPage *page) {
    if (page->best_sections) {
        fprintf(out, "%s%" PRId64 " -->\n%s%s\n", best_begins, page->best_step, page->best_sections,
                best_ends);
        return;
    }
    const char *begin = page->earlier ? strstr(page->earlier, best_begins) : NULL;
    const char *end = begin ? strstr(begin, best_ends) : NULL;
    if (end && strtoll(begin + strlen(best_begins), NULL, 10) <= json_integer_at(page->start, "step"))
        fprintf(out, "%.*s%s\n", (int)(end - begin), begin, best_ends);
}

static void draw_time(FILE *out, const json_t *time) {
    Bar bars[COUNT_OF(time_kinds)];
    double total = 0;
    for (int i = 0; i < COUNT_OF(bars); i++) {
        bars[i] = (Bar){time_kinds[i].label, .value = fmax(json_real_at(time, time_kinds[i].key), 0)};
        total += bars[i].value;
    }
    if (total <= 0)
        return;
    for (Bar *bar = bars; bar < bars + COUNT_OF(bars); bar++)
        bar->figure = format_short("%s (%.0f%%)", format_duration(bar->value).text, 100 * bar->value / total);
    chart_bars(out, "Where the time went", bars, COUNT_OF(bars) - (bars[COUNT_OF(bars) - 1].value == 0));
}

// A run goes by its folder, since many have the same config.
bool run_page_begin(Page *file, const char *path, const char *folder, const json_t *start, PageHead head) {
    char real[PATH_MAX], title[2 * PATH_MAX];
    const char *config = json_text_at(start, "name"),
               *name = path_name(realpath(folder, real) ? real : folder);
    const bool says_config = starts_with(name, config);
    snprintf(title, sizeof title, "%s%s%s%s", name, says_config ? "" : " (", says_config ? "" : config,
             says_config ? "" : ")");
    head.name = title;
    head.image_style = sample_figure_style;
    return page_begin(file, path, head);
}

bool run_page_end(Page *file, const char *config_text) {
    fputs("<section class=\"wide\"><h2>Config</h2><pre>", file->out);
    page_text(file->out, config_text);
    fputs("</pre></section></div>\n", file->out);
    return page_finish(file, true);
}

bool run_page_write(const RunPage *page) {
    Page file;
    if (!run_page_begin(&file, page->path, page->folder, page->start, head_of(page)))
        return false;
    FILE *out = file.out;
    if (page->done)
        fputs(end_comment(json_text_at(page->done, "reason"), json_integer_at(page->done, "step")).text, out);
    write_setup(out, page->start);
    write_tiles(out, page);
    page_advice(out, json_text_at(page->done, "advice"));
    fputs("<div class=\"cards\">\n", out);
    draw_history(out, page);
    write_best(out, page);
    draw_time(out, json_object_get(page->done, "time"));
    return run_page_end(&file, page->config_text);
}
