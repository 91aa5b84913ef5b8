#include "core/report/overlay.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/number.h"
#include "core/base/path.h"
#include "core/report/metrics_csv.h"
#include "core/report/run_files.h"

enum { FEW_RUNS = 3, MOST_RUNS = 60 };

// One run's curves.
typedef struct {
    Sink sink;
    const Measures *scores;
    double steps_per_epoch; // 0 until a second epoch shows that the first was whole
    double first_epoch;
    Curve *validation; // by score
    Curve by_epoch, by_interval;
} Trace;

static void trace_row(Sink *sink, const json_t *fields) {
    Trace *trace = (Trace *)sink;
    const double x = json_real_at(fields, "step");
    if (json_flag_at(fields, "background"))
        return;
    if (event_is(fields, "epoch")) {
        trace->steps_per_epoch = trace->first_epoch;
        trace->first_epoch = trace->first_epoch > 0 ? trace->first_epoch : x / json_real_at(fields, "epoch");
    }
    for (int i = 0; i < trace->scores->count; i++)
        curve_add(&trace->validation[i], x, json_real_at(fields, trace->scores->items[i].key.text));
    curve_add(event_is(fields, "epoch") ? &trace->by_epoch : &trace->by_interval, x,
              json_real_at(fields, training_loss.key.text));
}

// A run that has not begun has no file, and no curves.
static bool read_trace(Pool *pool, const char *folder, Trace *trace) {
    const char *path = path_join(pool, folder, RUN_METRICS);
    trace->validation = path ? POOL_NEW(pool, Curve, trace->scores->count + 1) : NULL;
    return trace->validation && (!path_exists(path) || metrics_csv_replay(path, &trace->sink));
}

// After the scores comes the training loss, by epoch unless the run is too short for that.
static Curve *curve_of(Trace *trace, int chart) {
    enum { ENOUGH_EPOCHS = 5 };
    if (chart < trace->scores->count)
        return &trace->validation[chart];
    return trace->by_epoch.count >= min64(ENOUGH_EPOCHS, trace->by_interval.count) ? &trace->by_epoch
                                                                                   : &trace->by_interval;
}

typedef struct {
    FILE *out;
    const OverlaidRun *runs;
    int count, left_out;
    const char *x_label;
    bool has_legend; // a chart above has named every run
    Trace *traces;
    Series series[MOST_RUNS];
} Overlay;

static bool batch_sizes_differ(const OverlaidRun *runs, int count) {
    bool differ = false;
    for (int i = 0; i < count; i++) {
        if (isnan(runs[i].batch_size))
            return false;
        differ |= runs[i].batch_size != runs->batch_size;
    }
    return differ;
}

// A step of one batch size is not worth a step of another, so such runs go by epochs, or else by samples.
static void choose_x(Overlay *overlay) {
    bool by_epochs = true;
    overlay->x_label = "step";
    if (!batch_sizes_differ(overlay->runs, overlay->count))
        return;
    for (const Trace *trace = overlay->traces; trace < overlay->traces + overlay->count; trace++)
        by_epochs &= trace->steps_per_epoch > 0 || !(trace->by_epoch.count || trace->by_interval.count);
    overlay->x_label = by_epochs ? "epoch" : "samples";
    for (int run = 0; run < overlay->count; run++) {
        Trace *trace = &overlay->traces[run];
        for (int chart = 0; chart <= trace->scores->count; chart++) {
            Curve *curve = curve_of(trace, chart);
            for (int i = 0; i < curve->count; i++)
                curve->points[i].x *= by_epochs ? 1 / trace->steps_per_epoch : overlay->runs[run].batch_size;
        }
    }
}

// One run that blows up would flatten all the others. So the chart is at most twice as high as the middle run
// needs. Returns where the curves were cut off, or NaN.
static double cut_peaks(Overlay *overlay, int chart) {
    double peaks[MOST_RUNS], lowest = INFINITY;
    int count = 0;
    for (int run = 0; run < overlay->count; run++) {
        const Curve *curve = curve_of(&overlay->traces[run], chart);
        peaks[count] = -INFINITY;
        for (int i = 0; i < curve->count; i++) {
            peaks[count] = fmax(peaks[count], curve->points[i].high);
            lowest = fmin(lowest, curve->points[i].low);
        }
        count += curve->count > 1;
    }
    qsort(peaks, (size_t)count, sizeof *peaks, compare_doubles);
    const double top = count > FEW_RUNS ? 2 * peaks[count / 2] - lowest : NAN;
    if (!(top > lowest && peaks[count - 1] - top > (top - lowest) / 2))
        return NAN;
    for (int run = 0; run < overlay->count; run++) {
        Curve *curve = curve_of(&overlay->traces[run], chart);
        for (Point *point = curve->points; point < curve->points + curve->count; point++)
            *point = (Point){point->x, fmin(point->y, top), fmin(point->low, top), fmin(point->high, top)};
    }
    return top;
}

// Returns how many runs have a curve. A legend that would take several lines is given only once.
static int gather_series(Overlay *overlay, int chart, const char *others) {
    enum { SHORT_LEGEND = 64 };
    Series *series = overlay->series;
    size_t legend = 0;
    int count = 0;
    for (int i = 0; i < overlay->count; i++) {
        const OverlaidRun *run = &overlay->runs[i];
        const Curve *curve = curve_of(&overlay->traces[i], chart);
        const int colour = chart_colour(run->place);
        const char *label = count && series[count - 1].colour == colour ? NULL
                            : colour == CHART_GREY                      ? others
                                                                        : run->label;
        if (!curve->count)
            continue;
        series[count++] = (Series){label,
                                   curve->points,
                                   curve->count,
                                   colour,
                                   .marks = overlay->count > FEW_RUNS ? MARKS_LINE : MARKS_USUAL,
                                   .hint = run->label};
        legend += label ? strlen(label) : 0;
    }
    for (int i = 0; overlay->has_legend && legend > SHORT_LEGEND && i < count; i++)
        series[i].label = NULL;
    overlay->has_legend |= count == overlay->count;
    return count;
}

static void draw_chart(Overlay *overlay, int chart, const Measure *measure) {
    const ShortText others = overlay->left_out ? format_short("others; %s more are not drawn",
                                                              format_count(overlay->left_out).text)
                                               : format_short("others");
    const double top = measure->rises ? NAN : cut_peaks(overlay, chart);
    const ShortText title =
        isnan(top) ? measure->title : format_short("%s, cut off at %.3g", measure->title.text, top);
    const int count = gather_series(overlay, chart, others.text);
    if (count)
        chart_lines(overlay->out,
                    &(LineChart){.title = title.text,
                                 .x_label = overlay->x_label,
                                 .x_scale = SCALE_WHOLE,
                                 .y_scale = measure->unit == UNIT_SHARE ? SCALE_SHARE : SCALE_AUTO,
                                 .series = overlay->series,
                                 .count = count,
                                 .wide = chart == 0});
}

bool overlay_draw(FILE *out, const OverlaidRun *runs, int count, const Measures *scores) {
    Pool pool = {0};
    Overlay overlay = {.out = out, .runs = runs, .count = (int)min64(count, MOST_RUNS)};
    overlay.left_out = count - overlay.count;
    overlay.traces = POOL_NEW(&pool, Trace, overlay.count + 1);
    bool ok = overlay.traces != NULL;
    for (int i = 0; ok && i < overlay.count; i++) {
        overlay.traces[i] = (Trace){.sink.show = trace_row, .scores = scores};
        ok = read_trace(&pool, runs[i].folder, &overlay.traces[i]);
    }
    if (ok)
        choose_x(&overlay);
    fputs("<div class=\"cards\">\n", out);
    for (int chart = 0; ok && chart <= scores->count; chart++) {
        draw_chart(&overlay, chart, chart < scores->count ? &scores->items[chart] : &training_loss);
        fputs(chart == 0 ? "</div><div class=\"cards even\">\n" : "", out);
    }
    fputs("</div>\n", out);
    pool_free(&pool);
    return ok;
}
