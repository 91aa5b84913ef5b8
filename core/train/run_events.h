// The events that describe a run; docs/reference/json.md lists their fields.
#pragma once

#include "core/report/history.h"
#include "core/train/training.h"

// Where a run stands as it reports.
typedef struct {
    int64_t step;
    double seconds;
    double gpu_utilization, loss_scale; // each only where the run has one
} Moment;

Event start_event(const Training *training, int64_t step);
Event period_event(const Training *training, const char *name, const Period *period, Moment moment);
Event validation_event(const Training *training, const char *device, Moment moment, bool in_background);

// `gpu_utilization` is the run's mean.
Event done_event(const Training *training, Stop reason, const Progress *progress, const History *history,
                 double gpu_utilization);

void event_add_validation(Event *event, const Scores *scores, const Totals *totals);

// Adds the metrics of that kind of report, as PREFIXloss and so on.
void event_add_scores(Event *event, const char *prefix, const Scores *scores, MetricScope scope,
                      const Totals *totals);

// The columns of metrics.csv.
bool run_columns(const Scores *scores, Pool *pool, Names *columns);
