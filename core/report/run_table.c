#include "core/report/run_table.h"

#include <math.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/report/bar.h"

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
    return !isnan(value) && strcmp(metric, "accuracy") == 0 ? format_percent(value) : out;
}

static const char *second_metric(const json_t *fields) {
    return json_object_get(fields, "train_accuracy") || json_object_get(fields, "val_accuracy") ? "accuracy"
                                                                                                : "rmse";
}

static void show_start(RunTable *table, const json_t *fields) {
    FILE *out = table->sink.stream;
    int64_t threads = field_integer(fields, "threads"), step = field_integer(fields, "step");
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
    const char *second = second_metric(fields);
    char busy[16] = "";
    if (!isnan(field_real(fields, "gpu_utilization")))
        snprintf(busy, sizeof busy, "%.0f%%", 100 * field_real(fields, "gpu_utilization"));
    if (!table->has_header) {
        fputc('\n', table->sink.stream);
        print_row(table, "\x1b[1m",
                  (const char *[]){"epoch", "step", "time", "lr", "loss", second, "val loss",
                                   *second == 'a' ? "val acc" : "val rmse", "samples/s", *busy ? "GPU" : ""},
                  "");
    }
    table->has_header = true;
    char rate[16] = "", mark[80] = "";
    bool trained = !event_is(fields, "validation");
    if (trained)
        snprintf(rate, sizeof rate, "%.2e", field_real(fields, "lr"));
    const double miou = field_real(fields, "val_miou");
    const int used = isnan(miou) ? 0 : snprintf(mark, sizeof mark, "  mIoU %.10s", format_percent(miou).text);
    if (json_is_true(json_object_get(fields, "background")))
        snprintf(mark + used, sizeof mark - (size_t)used, " %.20s samples on %.16s",
                 format_count(field_integer(fields, "samples")).text, field_text(fields, "device"));
    bool best = json_is_true(json_object_get(fields, "best"));
    if (best)
        snprintf(mark + used, sizeof mark - (size_t)used, " *");
    print_row(table, best ? "\x1b[32m" : "",
              (const char *[]){
                  event_is(fields, "epoch") ? format_count(field_integer(fields, "epoch")).text : "",
                  format_count(field_integer(fields, "step")).text,
                  format_duration(field_real(fields, "seconds")).text, rate,
                  metric_text(fields, "train", "loss").text, metric_text(fields, "train", second).text,
                  metric_text(fields, "val", "loss").text, metric_text(fields, "val", second).text,
                  trained ? format_count(llround(field_real(fields, "samples_per_s"))).text : "", busy},
              mark);
}

static void show_time(FILE *out, const json_t *fields) {
    static const char *const parts[][2] = {{"compute", "compute"},
                                           {"data_wait", "waiting for data"},
                                           {"validation", "validation"},
                                           {"saving", "saving"},
                                           {"communication", "waiting for other ranks"}};
    const json_t *time = json_object_get(fields, "time");
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (i < COUNT_OF(parts) - 1 || field_real(time, parts[i][0]) > 0)
            fprintf(out, "%s%s %.0f%%", i ? ", " : "time: ", parts[i][1],
                    100 * field_real(time, parts[i][0]) / field_real(fields, "seconds"));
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
                 metric_text(fields, "train", "loss").text, *second_metric(fields) == 'a' ? "acc" : "rmse",
                 metric_text(fields, "train", second_metric(fields)).text);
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
