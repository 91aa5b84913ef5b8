#include "core/report/run_table.h"

#include <math.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/report/bar.h"
#include "core/report/time_kinds.h"

// Empty where the event lacks the metric.
static ShortText metric_text(const json_t *fields, const char *prefix, const char *metric) {
    char key[32];
    snprintf(key, sizeof key, "%s_%s", prefix, metric);
    double value = field_real(fields, key);
    ShortText out = {""};
    if (!isnan(value))
        snprintf(out.text, sizeof out.text,
                 value < 1e-3  ? "%.2e"
                 : value < 999 ? "%.4f"
                 : value < 9e5 ? "%.1f"
                               : "%.2e",
                 value);
    return !isnan(value) && (strcmp(metric, "accuracy") == 0 || strcmp(metric, "miou") == 0)
               ? format_percent(value)
               : out;
}

// What stands beside the loss: the metrics, their headings, and the name in the bar.
typedef struct Score {
    const char *train, *val, *train_heading, *val_heading, *brief;
} Score;

static const Score *score_of(const json_t *start) {
    static const struct {
        const char *task;
        Score score;
    } scores[] = {
        {"classes", {"accuracy", "accuracy", "accuracy", "val acc", "acc"}},
        {"numbers", {"rmse", "rmse", "rmse", "val rmse", "rmse"}},
        {"pixels", {"accuracy", "miou", "accuracy", "val mIoU", "acc"}},
        {"tokens", {"perplexity", "perplexity", "perplex.", "val ppl", "ppl"}},
    };
    int found = COUNT_OF(scores) - 1;
    while (found > 0 && strcmp(scores[found].task, field_text(start, "task")) != 0)
        found--;
    return &scores[found].score;
}

static void show_start(RunTable *table, const json_t *fields) {
    FILE *out = table->sink.stream;
    int64_t threads = field_integer(fields, "threads"), step = field_integer(fields, "step");
    table->score = score_of(fields);
    table->epochs = field_integer(fields, "epochs");
    table->validates = field_integer(fields, "val_samples") > 0;
    print_plain(out, field_text(fields, "name"));
    fprintf(out, ": %s parameters on %s with ", format_count(field_integer(fields, "parameters")).text,
            field_text(fields, "device"));
    if (strcmp(field_text(fields, "device"), "cpu") == 0)
        fprintf(out, "%d thread%s", (int)threads, threads == 1 ? "" : "s");
    else
        fputs(field_text(fields, "precision"), out);
    if (field_integer(fields, "ranks") > 1)
        fprintf(out, " in each of %d ranks", (int)field_integer(fields, "ranks"));
    fprintf(out, ", in %s\n", format_bytes(field_integer(fields, "memory_bytes")).text);
    fprintf(out, "%s training and %s validation samples, %s steps of %s\n",
            format_count(field_integer(fields, "train_samples")).text,
            format_count(field_integer(fields, "val_samples")).text,
            format_count(field_integer(fields, "steps")).text,
            format_count(field_integer(fields, "batch_size")).text);
    if (step)
        fprintf(out, "resuming after step %s\n", format_count(step).text);
}

static void print_row(const RunTable *table, const char *style, const char *const cells[10],
                      const char *mark) {
    FILE *out = table->sink.stream;
    bool styled = *style && takes_colour(out);
    fprintf(out, "%s%5s %8s %7s %8s %8s %8s", styled ? style : "", cells[0], cells[1], cells[2], cells[3],
            cells[4], cells[5]);
    if (table->validates)
        fprintf(out, " %8s %8s", cells[6], cells[7]);
    fprintf(out, " %9s%*s%s%s\n", cells[8], *cells[9] ? 5 : 0, cells[9], mark, styled ? "\x1b[0m" : "");
}

static void show_row(RunTable *table, const json_t *fields) {
    const Score *score = table->score;
    char busy[16] = "";
    if (!isnan(field_real(fields, "gpu_utilization")))
        snprintf(busy, sizeof busy, "%.0f%%", 100 * field_real(fields, "gpu_utilization"));
    if (!table->has_header) {
        fputc('\n', table->sink.stream);
        print_row(table, "\x1b[1m",
                  (const char *[]){"epoch", "step", "time", "lr", "loss", score->train_heading, "val loss",
                                   score->val_heading, "samples/s", *busy ? "GPU" : ""},
                  "");
    }
    table->has_header = true;
    char rate[16] = "", mark[64] = "";
    bool trained = !event_is(fields, "validation");
    if (trained)
        snprintf(rate, sizeof rate, "%.2e", field_real(fields, "lr"));
    if (json_is_true(json_object_get(fields, "background")))
        snprintf(mark, sizeof mark, " %.20s samples on %.16s",
                 format_count(field_integer(fields, "samples")).text, field_text(fields, "device"));
    bool best = json_is_true(json_object_get(fields, "best"));
    print_row(table, best ? "\x1b[32m" : "",
              (const char *[]){
                  event_is(fields, "epoch") ? format_count(field_integer(fields, "epoch")).text : "",
                  format_count(field_integer(fields, "step")).text,
                  format_duration(field_real(fields, "seconds")).text, rate,
                  metric_text(fields, "train", "loss").text, metric_text(fields, "train", score->train).text,
                  metric_text(fields, "val", "loss").text, metric_text(fields, "val", score->val).text,
                  trained ? format_count(llround(field_real(fields, "samples_per_s"))).text : "", busy},
              best ? " *" : mark);
}

static void show_time(FILE *out, const json_t *fields) {
    const json_t *time = json_object_get(fields, "time");
    for (int i = 0; i < COUNT_OF(time_kinds); i++)
        if (i < COUNT_OF(time_kinds) - 1 || field_real(time, time_kinds[i].key) > 0)
            fprintf(out, "%s%s %.0f%%", i ? ", " : "time: ", time_kinds[i].label,
                    100 * field_real(time, time_kinds[i].key) / field_real(fields, "seconds"));
    fputc('\n', out);
    if (*field_text(fields, "advice"))
        fprintf(out, "advice: %s\n", field_text(fields, "advice"));
}

static void show_done(const RunTable *table, const json_t *fields) {
    FILE *out = table->sink.stream;
    const char *reason = field_text(fields, "reason");
    fprintf(out, "\n%s at step %s after %s; the run is in ",
            strcmp(reason, "early_stop") == 0 ? "stopped early" : reason,
            format_count(field_integer(fields, "step")).text,
            format_duration(field_real(fields, "seconds")).text);
    print_plain(out, field_text(fields, "out"));
    fputs(table->has_header && table->validates ? " (* marks a new best)\n" : "\n", out);
    show_time(out, fields);
    if (strcmp(reason, "paused") == 0 || strcmp(reason, "interrupted") == 0)
        fputs("to go on, run the same command with --resume\n", out);
}

static void show(Sink *sink, const json_t *fields) {
    RunTable *table = (RunTable *)sink;
    if (json_object_get(fields, "train_loss"))
        snprintf(table->interval, sizeof table->interval, "  loss %.20s  %.4s %.20s",
                 metric_text(fields, "train", "loss").text, table->score->brief,
                 metric_text(fields, "train", table->score->train).text);
    if (event_is(fields, "progress") && is_terminal(sink->stream) && is_terminal(stderr))
        return;
    bar_clear();
    if (event_is(fields, "start"))
        show_start(table, fields);
    else if (event_is(fields, "done"))
        show_done(table, fields);
    else
        show_row(table, fields);
}

// The rate is that of the last second or so. The time left comes from the whole run, validation included.
static void tick(Sink *sink, const Tick *at) {
    RunTable *table = (RunTable *)sink;
    double now = clock_seconds();
    if (table->first_time == 0) {
        table->first_time = now;
        table->first_step = at->step;
    }
    bool restarts = table->last_time == 0 || at->validated > 0;
    if (!restarts && (table->steps_per_second == 0 || now - table->last_time >= 1)) {
        table->steps_per_second = (double)(at->step - table->last_step) / (now - table->last_time);
        restarts = true;
    }
    if (restarts) {
        table->last_time = now;
        table->last_step = at->step;
    }
    char label[160], detail[256] = "";
    snprintf(label, sizeof label, "epoch %s/%s", format_count(divide_up(at->step, at->steps_per_epoch)).text,
             format_count(table->epochs).text);
    if (at->validated > 0)
        snprintf(detail, sizeof detail, "validating, %d%%", (int)(100 * at->validated));
    else if (at->step > table->first_step)
        snprintf(detail, sizeof detail, "%s/s  %s left%s",
                 format_count(llround(table->steps_per_second * (double)at->batch_size)).text,
                 format_duration((now - table->first_time) * (double)(at->steps - at->step) /
                                 (double)(at->step - table->first_step))
                     .text,
                 table->interval);
    bar_draw(label, (double)at->step / (double)at->steps, detail);
}

RunTable run_table(FILE *stream) {
    return (RunTable){{show, is_terminal(stderr) ? tick : NULL, stream}};
}
