#include "core/report/run_table.h"

#include <math.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/report/bar.h"
#include "core/report/metrics.h"
#include "core/report/time_kinds.h"

enum { METRIC_WIDTH = 8, MOST_SHOWN_OUTPUTS = 3 };

// Empty where the event lacks the metric.
static ShortText metric_text(const ListedMetric *metric, Phase phase, const json_t *fields) {
    const double value = metric_value(metric, phase, fields);
    if (isnan(value))
        return (ShortText){""};
    return metric->is_share ? format_percent(value)
                            : format_short(value < 1e-3  ? "%.2e"
                                           : value < 999 ? "%.4f"
                                           : value < 9e5 ? "%.1f"
                                                         : "%.2e",
                                           value);
}

static ShortText heading_of(const ListedMetric *metric, Phase phase) {
    if (phase == PHASE_VALIDATION)
        return format_short("val %s", metric_brief(metric).text);
    if (*metric->output)
        return metric_brief(metric);
    return format_short(strlen(metric->name) <= METRIC_WIDTH ? "%s" : "%.7s.", metric->name);
}

// The loss, and what leads each of the first outputs. Without `fields`, their headings.
static void print_metrics(const RunTable *table, Phase phase, const json_t *fields) {
    for (int output = -1, index = 0; output < MOST_SHOWN_OUTPUTS && index >= 0;
         index = metric_leading(table->metrics, phase, ++output)) {
        const ListedMetric metric = metric_at(table->metrics, index);
        const ShortText heading = heading_of(&metric, phase);
        fprintf(table->sink.stream, " %*s", (int)max64(METRIC_WIDTH, (int64_t)strlen(heading.text)),
                fields ? metric_text(&metric, phase, fields).text : heading.text);
    }
}

static void show_start(RunTable *table, const json_t *fields) {
    FILE *out = table->sink.stream;
    int64_t threads = json_integer_at(fields, "threads"), step = json_integer_at(fields, "step");
    const bool follows_another = table->metrics != NULL;
    json_decref(table->metrics);
    *table = (RunTable){.sink = table->sink};
    if (json_object_get(fields, "fold"))
        fprintf(out, "%sfold %d of ", follows_another ? "\n" : "", (int)json_integer_at(fields, "fold"));
    table->metrics = json_incref(json_object_get(fields, "metrics"));
    table->epochs = json_integer_at(fields, "epochs");
    table->validates = json_integer_at(fields, "val_samples") > 0;
    print_plain(out, json_text_at(fields, "name"));
    fprintf(out, ": %s parameters on %s with ", format_count_at(fields, "parameters").text,
            json_text_at(fields, "device"));
    if (strcmp(json_text_at(fields, "device"), "cpu") == 0)
        fprintf(out, "%d thread%s", (int)threads, plural(threads));
    else
        fputs(json_text_at(fields, "precision"), out);
    if (json_integer_at(fields, "ranks") > 1)
        fprintf(out, " in each of %d ranks", (int)json_integer_at(fields, "ranks"));
    fprintf(out, ", in %s\n", format_bytes_at(fields, "memory_bytes").text);
    fprintf(out, "%s training and %s validation samples, %s step%s of %s\n",
            format_count_at(fields, "train_samples").text, format_count_at(fields, "val_samples").text,
            format_count_at(fields, "steps").text, plural(json_integer_at(fields, "steps")),
            format_count_at(fields, "batch_size").text);
    if (step)
        fprintf(out, "resuming after step %s\n", format_count(step).text);
}

typedef struct {
    const char *style, *epoch, *step, *time, *rate, *throughput, *busy, *mark;
    const json_t *fields; // NULL for the headings
} Row;

static void print_row(const RunTable *table, Row row) {
    FILE *out = table->sink.stream;
    bool styled = *row.style && takes_colour(out);
    fprintf(out, "%s%5s %8s %7s %8s", styled ? row.style : "", row.epoch, row.step, row.time, row.rate);
    print_metrics(table, PHASE_TRAINING, row.fields);
    if (table->validates)
        print_metrics(table, PHASE_VALIDATION, row.fields);
    fprintf(out, " %9s%*s%s%s\n", row.throughput, *row.busy ? 5 : 0, row.busy, row.mark,
            styled ? "\x1b[0m" : "");
}

static void show_row(RunTable *table, const json_t *fields) {
    const double utilization = json_real_at(fields, "gpu_utilization");
    const bool trained = !event_is(fields, "validation"), best = json_flag_at(fields, "best");
    if (!table->has_header) {
        fputc('\n', table->sink.stream);
        print_row(table, (Row){"\x1b[1m", "epoch", "step", "time", "lr", "samples/s",
                               .busy = isnan(utilization) ? "" : "GPU", .mark = ""});
    }
    table->has_header = true;
    table->row_seconds = json_real_at(fields, "seconds");
    ShortText mark = {""};
    if (json_flag_at(fields, "background"))
        mark = format_short(" %.20s samples on %.16s", format_count_at(fields, "samples").text,
                            json_text_at(fields, "device"));
    print_row(
        table,
        (Row){.style = best ? "\x1b[32m" : "",
              .epoch = event_is(fields, "epoch") ? format_count_at(fields, "epoch").text : "",
              .step = format_count_at(fields, "step").text,
              .time = format_duration(json_real_at(fields, "seconds")).text,
              .rate = trained ? format_short("%.2e", json_real_at(fields, "lr")).text : "",
              .throughput = trained ? format_count(llround(json_real_at(fields, "samples_per_s"))).text : "",
              .busy = isnan(utilization) ? "" : format_short("%.0f%%", 100 * utilization).text,
              .mark = best ? " *" : mark.text,
              .fields = fields});
}

static void show_time(FILE *out, const json_t *fields) {
    const json_t *time = json_object_get(fields, "time");
    for (int i = 0; i < COUNT_OF(time_kinds); i++)
        if (i < COUNT_OF(time_kinds) - 1 || json_real_at(time, time_kinds[i].key) > 0)
            fprintf(out, "%s%s %.0f%%", i ? ", " : "time: ", time_kinds[i].label,
                    100 * json_real_at(time, time_kinds[i].key) / json_real_at(fields, "seconds"));
    fputc('\n', out);
}

static void show_done(const RunTable *table, const json_t *fields) {
    FILE *out = table->sink.stream;
    const char *reason = json_text_at(fields, "reason");
    const bool is_of_folds = json_object_get(fields, "folds") != NULL;
    fprintf(out, "\n%s at step %s after %s; the run is in ", reason_in_words(reason),
            format_count_at(fields, "step").text, format_duration(json_real_at(fields, "seconds")).text);
    print_plain(out, json_text_at(fields, "out"));
    fputs(table->has_header && table->validates && !is_of_folds ? " (* marks a new best)\n" : "\n", out);
    if (!is_of_folds)
        show_time(out, fields);
    if (json_object_get(fields, "best")) {
        fprintf(out, "\nthe best validation, at step %s:\n", format_count_at(fields, "best_step").text);
        metrics_print(out, table->metrics, json_object_get(fields, "best"), "val_");
    }
    if (json_object_get(fields, "out_of_fold")) {
        fprintf(out, "over all %d folds, on the samples that each held out:\n",
                (int)json_integer_at(fields, "folds"));
        metrics_print(out, table->metrics, json_object_get(fields, "out_of_fold"), "");
    }
    if (json_object_get(fields, "fold")) // the whole run has the last word
        return;
    if (*json_text_at(fields, "advice")) {
        fputc('\n', out);
        print_wrapped(out, json_text_at(fields, "advice"));
    }
    if (reason_is_resumable(reason))
        fputs("to go on, run the same command with --resume\n", out);
}

// A small table may take a thousand epochs in a second, of which only some are validated.
static bool crowds_the_table(const RunTable *table, const json_t *fields) {
    enum { MANY_EPOCHS = 200 };
    return event_is(fields, "epoch") && table->epochs > MANY_EPOCHS && table->validates &&
           !json_object_get(fields, "val_loss") && json_real_at(fields, "seconds") < table->row_seconds + 1;
}

static void show(Sink *sink, const json_t *fields) {
    RunTable *table = (RunTable *)sink;
    const ListedMetric loss = metric_at(table->metrics, 0),
                       lead = metric_at(table->metrics, metric_leading(table->metrics, PHASE_TRAINING, 0));
    if (json_object_get(fields, "train_loss"))
        table->interval =
            format_short("  loss %s  %s %s", metric_text(&loss, PHASE_TRAINING, fields).text,
                         metric_brief(&lead).text, metric_text(&lead, PHASE_TRAINING, fields).text);
    if ((event_is(fields, "progress") && is_terminal(sink->stream) && is_terminal(stderr)) ||
        crowds_the_table(table, fields))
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
                 table->interval.text);
    bar_draw(label, (double)at->step / (double)at->steps, detail);
}

RunTable run_table(FILE *stream) {
    return (RunTable){{show, is_terminal(stderr) ? tick : NULL, stream}};
}

void run_table_free(RunTable *table) {
    json_decref(table->metrics);
}
