#include "core/heads/class_scores.h"

ClassCounts class_counts(HeadTotals totals, int label) {
    if (!totals.confusion) {
        const ColumnTally *own = &totals.tally->columns[label];
        return (ClassCounts){own->count, own->actual, own->predicted, own->hits};
    }
    const int64_t *cells = totals.confusion, classes = totals.classes;
    ClassCounts counts = {.all = totals.sums[SUM_TARGETS], .hits = (double)cells[label * classes + label]};
    for (int64_t other = 0; other < classes; other++) {
        counts.actual += (double)cells[label * classes + other];
        counts.predicted += (double)cells[other * classes + label];
    }
    return counts;
}

RankedClass class_ranking(HeadTotals totals, int label) {
    return ranking_of_class(&totals.tally->ranking, label);
}

double share_correct(HeadTotals totals) {
    return totals.sums[SUM_CORRECT] / totals.sums[SUM_TARGETS];
}

// A class that is neither there nor predicted is left out, but such a label counts as 0.
double macro_f1(HeadTotals totals) {
    double sum = 0, count = 0;
    for (int label = 0; label < totals.classes; label++) {
        const ClassCounts own = class_counts(totals, label);
        sum += own.hits > 0 ? 2 * own.hits / (own.actual + own.predicted) : 0;
        count += own.actual + own.predicted > 0 || !totals.confusion;
    }
    return sum / count;
}

double macro_auc(HeadTotals totals) {
    double sum = 0, count = 0;
    for (int label = 0; label < totals.classes; label++) {
        const double auc = class_ranking(totals, label).auc;
        sum += isnan(auc) ? 0 : auc;
        count += !isnan(auc);
    }
    return sum / count;
}

// Weights for the classes give up accuracy on purpose.
const char *advise_on_classes(Pool *pool, const Head *head, ScoreSheet scores, const char *answer,
                              double by_chance) {
    const double accuracy = sheet_score(scores, "accuracy"), baseline = sheet_score(scores, "baseline"),
                 auc = sheet_score(scores, "auc"), useful_auc = 0.7, useful_gain = 0.05;
    const char *verdict = against_baseline(1 - accuracy, 1 - baseline);
    if (!verdict ||
        (head->class_weights && sheet_score(scores, "balanced_accuracy") > by_chance + useful_gain))
        return "";
    const char *start =
        pool_format(pool, "the accuracy, %s, is %s the baseline of %s, which always answers %s",
                    format_percent(accuracy).text, verdict, format_percent(baseline).text, answer);
    const bool is_uneven = baseline > 2 * by_chance || baseline > 0.7;
    if (!start)
        return NULL;
    if (!is_uneven || !(auc >= useful_auc))
        return pool_format(pool, "%s. " LEARNED_NOTHING "%s", start,
                           is_uneven ? "; for a rare class, set loss.class_weights=balanced" : "");
    return pool_format(
        pool,
        "%s. Yet the model ranks the samples well (AUC %.3f), so set loss.class_weights=balanced, or "
        "choose your own threshold on 'trainer predict --probabilities', and judge it by AUC or "
        "balanced accuracy",
        start, auc);
}
