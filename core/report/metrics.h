// A run's metrics, as the `metrics` of its `start` event lists them. Reports go by that list, and know no
// metric by name. Its first entry is the whole loss.
#pragma once

#include "core/base/text.h"
#include "core/report/event.h"

// Its strings belong to the list.
typedef struct {
    const char *name;   // its fields are train_NAME and val_NAME
    const char *output; // empty unless the model has several
    const char *title, *brief;
    bool rises, is_share, is_drawn;
    bool is_baseline; // it is what its output's first metric after the loss would be without a model
    bool leads[2];    // by Phase: it stands for its output beside the loss
} ListedMetric;

typedef enum { PHASE_TRAINING, PHASE_VALIDATION } Phase;

static inline int metrics_count(const json_t *list) {
    return (int)json_array_size(list);
}

ListedMetric metric_at(const json_t *list, int index);

// The place of the metric that leads the output with this number, or -1.
int metric_leading(const json_t *list, Phase phase, int output);

ShortText metric_key(const ListedMetric *metric, Phase phase);

// NaN where the event lacks it.
double metric_value(const ListedMetric *metric, Phase phase, const json_t *fields);

// "accuracy" or "policy accuracy", and the same for a narrow column.
ShortText metric_title(const ListedMetric *metric);
ShortText metric_brief(const ListedMetric *metric);

// For a page; a dash for NaN.
ShortText metric_figure(const ListedMetric *metric, double value);

// A line for each output, from fields whose names are the metrics' after `prefix`.
void metrics_print(FILE *out, const json_t *list, const json_t *fields, const char *prefix);
