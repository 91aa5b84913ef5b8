#include "core/report/diagnostics.h"

#include <string.h>

#include "core/base/encoding.h"
#include "core/heads/class_scores.h"
#include "core/report/chart.h"
#include "core/report/confusion.h"
#include "core/report/worst_cells.h"

typedef struct {
    RankedClass ranked;
    Point points[CURVE_STEPS + 2];
    ShortText label;
} DrawnClass;

// Of many classes, those that are ranked worst. Returns how many.
static int choose_classes(HeadTotals totals, int labels[CHART_COLOURS]) {
    BadCell worst[CHART_COLOURS] = {0};
    int count = 0;
    for (int label = 0; label < totals.classes; label++) {
        const double auc = class_ranking(totals, label).auc;
        if (!isnan(auc))
            keep_worst(worst, CHART_COLOURS, (BadCell){totals.classes > CHART_COLOURS ? 2 - auc : 1, label});
    }
    for (; count < CHART_COLOURS && worst[count].badness > 0; count++)
        labels[count] = worst[count].actual;
    return count;
}

// A name that is cut must not end in part of a character.
static ShortText legend_of(const char *name, const char *measure, double value) {
    int length = (int)strnlen(name, 30);
    while (length && is_continuation(name[length]))
        length--;
    return format_short("%.*s (%s %.3f)", length, name, measure, value);
}

static void draw_thresholds(FILE *out, HeadTotals totals, const char *caption, bool is_roc) {
    static const Point chance[] = {{0}, {1, 1, 1, 1}};
    DrawnClass drawn[CHART_COLOURS];
    Series series[CHART_COLOURS + 1];
    int labels[CHART_COLOURS], count = choose_classes(totals, labels);
    for (int i = 0; i < count; i++) {
        DrawnClass *own = &drawn[i];
        own->ranked = class_ranking(totals, labels[i]);
        for (int at = 0; at < own->ranked.points; at++) {
            const Threshold point = own->ranked.curve[at];
            const double y = is_roc ? point.recall : point.precision;
            own->points[at] = (Point){is_roc ? point.false_alarms : point.recall, y, y, y};
        }
        own->label = legend_of(totals.head->field->codec.names.names[labels[i]], is_roc ? "AUC" : "AP",
                               is_roc ? own->ranked.auc : own->ranked.average_precision);
        series[i] = (Series){own->label.text, own->points, own->ranked.points, i, .marks = MARKS_LINE};
    }
    if (!count)
        return;
    series[count] = (Series){NULL, chance, COUNT_OF(chance), .marks = is_roc ? MARKS_GUIDE : MARKS_NONE};
    chart_lines(
        out,
        &(LineChart){.title = format_short("%s%s", is_roc ? "ROC curve" : "Precision and recall",
                                           totals.classes > CHART_COLOURS ? " of the hardest classes" : "")
                                  .text,
                     .caption = caption,
                     .x_label = is_roc ? "false positive rate (across) and recall (up)"
                                       : "recall (across) and precision (up)",
                     .x_scale = SCALE_SHARE,
                     .y_scale = SCALE_SHARE,
                     .series = series,
                     .count = count + 1});
}

static void draw_pairs(FILE *out, HeadTotals totals, const char *caption) {
    const Names *names = &totals.head->field->codec.names;
    const HeadTally *tally = totals.tally;
    Point points[MOST_PAIRS];
    float low = INFINITY, high = -INFINITY; // GCC 12 for ARM crashes on this loop with doubles
    for (int i = 0; i < tally->pair_count; i++) {
        const NumberPair pair = tally->pairs[i];
        points[i] = (Point){pair.actual, pair.predicted, pair.predicted, pair.predicted};
        low = fminf(low, pair.actual);
        high = fmaxf(high, pair.actual);
    }
    const Point exact[] = {{low, low, low, low}, {high, high, high, high}};
    const Series series[] = {{NULL, exact, COUNT_OF(exact), .marks = MARKS_GUIDE},
                             {names->count ? names->names[0] : NULL, points, tally->pair_count, .faint = true,
                              .marks = MARKS_DOTS}};
    chart_lines(out, &(LineChart){.title = "Predicted against actual",
                                  .caption = caption,
                                  .x_label = "actual (across) and predicted (up)",
                                  .series = series,
                                  .count = COUNT_OF(series)});
}

void diagnostics_write(FILE *out, const Heads *heads, const Totals *totals, const char *caption) {
    enum { MOST_SHOWN = 4 };
    for (int i = 0; i < min64(heads->count, MOST_SHOWN); i++) {
        const HeadTotals own = totals_of_head(totals, heads, i);
        const Names classes = field_classes(own.head->field);
        const ShortText about =
            heads->count > 1 ? format_short("%s, %s", own.head->name, caption) : format_short("%s", caption);
        if (own.confusion)
            confusion_write(out, &(Confusion){classes.names, classes.count, own.confusion, about.text});
        if (head_is_ranked(own.head)) {
            draw_thresholds(out, own, about.text, true);
            draw_thresholds(out, own, about.text, false);
        }
        if (own.tally->pair_count)
            draw_pairs(out, own, about.text);
    }
}
