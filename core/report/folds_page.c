#include "core/report/folds_page.h"

#include <math.h>

#include "core/base/path.h"
#include "core/report/page.h"
#include "core/report/run_files.h"
#include "core/report/run_page.h"

static double fold_score(const FoldsPage *page, size_t fold, const ListedMetric *metric) {
    return metric_value(metric, PHASE_VALIDATION, json_object_get(json_array_get(page->ends, fold), "best"));
}

static double deviation(const FoldsPage *page, const ListedMetric *metric) {
    const size_t folds = json_array_size(page->ends);
    double mean = 0, squares = 0;
    for (size_t fold = 0; fold < folds; fold++)
        mean += fold_score(page, fold, metric) / (double)folds;
    for (size_t fold = 0; fold < folds; fold++)
        squares += pow(fold_score(page, fold, metric) - mean, 2);
    return sqrt(squares / (double)(folds - 1));
}

static void write_folds(FILE *out, const FoldsPage *page, const json_t *metrics) {
    const size_t folds = json_array_size(page->ends);
    fputs("<section class=\"wide\"><h2>Folds<small>each at its "
          "best</small></h2><table><tr><th></th><th>step</th>",
          out);
    for (int i = 0; i < metrics_count(metrics); i++) {
        const ListedMetric metric = metric_at(metrics, i);
        fprintf(out, "<th>%s</th>", metric_title(&metric).text);
    }
    for (size_t fold = 0; fold <= folds; fold++) {
        if (fold < folds)
            fprintf(out,
                    "</tr>\n<tr><td class=\"words\"><a "
                    "href=\"fold-%zu/report.html\">fold-%zu</a></td><td>%s</td>",
                    fold + 1, fold + 1, format_count_at(json_array_get(page->ends, fold), "best_step").text);
        else
            fputs("</tr>\n<tr><td class=\"words\">standard deviation</td><td></td>", out);
        for (int i = 0; i < metrics_count(metrics); i++) {
            const ListedMetric metric = metric_at(metrics, i);
            fprintf(out, "<td>%s</td>",
                    metric_figure(&metric,
                                  fold < folds ? fold_score(page, fold, &metric) : deviation(page, &metric))
                        .text);
        }
    }
    fputs("</tr></table></section>\n", out);
}

bool folds_page_write(Pool *pool, const FoldsPage *page) {
    const json_t *metrics = json_object_get(page->start, "metrics");
    const char *folder = json_text_at(page->done, "out"), *path = path_join(pool, folder, RUN_PAGE);
    double *values = POOL_NEW(pool, double, metrics_count(metrics));
    Page file;
    if (!path || !values ||
        !run_page_begin(&file, path, folder, page->start, (PageHead){.status = "completed", "good"}))
        return false;
    FILE *out = file.out;
    for (int i = 0; i < metrics_count(metrics); i++)
        values[i] = json_real_at(json_object_get(page->done, "out_of_fold"), metric_at(metrics, i).name);
    fprintf(
        out,
        "<p>%d folds. Each of the %s samples is answered by the fold that held it out. On new samples, the "
        "folds are averaged.</p>\n",
        (int)json_integer_at(page->done, "folds"),
        format_count(json_integer_at(page->start, "train_samples") +
                     json_integer_at(page->start, "val_samples"))
            .text);
    run_page_write_scores(out, metrics, values, "out of fold");
    page_advice(out, json_text_at(page->done, "advice"));
    fputs("<div class=\"cards\">\n", out);
    write_folds(out, page, metrics);
    fputs(page->sections, out);
    return run_page_end(&file, page->config_text);
}
