#include "core/report/metrics.h"

#include <math.h>
#include <string.h>

#include "core/report/page.h"
#include "core/report/terminal.h"

ListedMetric metric_at(const json_t *list, int index) {
    const json_t *entry = json_array_get(list, (size_t)index);
    return (ListedMetric){
        .name = json_text_at(entry, "name"),
        .output = json_text_at(entry, "output"),
        .title = json_text_at(entry, "title"),
        .brief = json_text_at(entry, "brief"),
        .rises = json_flag_at(entry, "rises"),
        .is_share = json_flag_at(entry, "is_share"),
        .is_drawn = json_flag_at(entry, "is_drawn"),
        .is_baseline = json_flag_at(entry, "is_baseline"),
        .leads = {json_flag_at(entry, "leads_training"), json_flag_at(entry, "leads_validation")},
    };
}

int metric_leading(const json_t *list, Phase phase, int output) {
    for (int i = 0; i < metrics_count(list); i++)
        if (metric_at(list, i).leads[phase] && output-- == 0)
            return i;
    return -1;
}

ShortText metric_key(const ListedMetric *metric, Phase phase) {
    return format_short("%s_%s", phase == PHASE_TRAINING ? "train" : "val", metric->name);
}

double metric_value(const ListedMetric *metric, Phase phase, const json_t *fields) {
    return json_real_at(fields, metric_key(metric, phase).text);
}

ShortText metric_title(const ListedMetric *metric) {
    return format_short("%s%s%s", metric->output, *metric->output ? " " : "", metric->title);
}

ShortText metric_brief(const ListedMetric *metric) {
    return format_short("%.12s%s%s", metric->output, *metric->output ? " " : "", metric->brief);
}

ShortText metric_figure(const ListedMetric *metric, double value) {
    return metric->is_share && !isnan(value) ? format_percent(value) : format_figure(value);
}

void metrics_print(FILE *out, const json_t *list, const json_t *fields, const char *prefix) {
    const char *output = "";
    for (int i = 0, column = 0; i < metrics_count(list); i++) {
        const ListedMetric metric = metric_at(list, i);
        const double value = json_real_at(fields, format_short("%s%s", prefix, metric.name).text);
        const ShortText figure = isnan(value)      ? (ShortText){"undefined"}
                                 : metric.is_share ? format_percent(value)
                                                   : format_short("%.5g", value);
        const int width = (int)(strlen(metric.title) + strlen(figure.text) + strlen(",  ,"));
        if (strcmp(metric.output, output) != 0) {
            column = fprintf(out, "\n%s: ", output = metric.output) - 1;
        } else if (i && column + width > USUAL_COLUMNS) {
            fputs(",\n", out);
            column = 0;
        } else if (i) {
            column += fprintf(out, ", ");
        }
        column += fprintf(out, "%s %s", metric.title, figure.text);
    }
    fputc('\n', out);
}
