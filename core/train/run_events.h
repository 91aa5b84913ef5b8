// The events that describe a run; docs/commands.md lists their fields.
#pragma once

#include "core/train/loop.h"

// Where a run stands as it reports.
typedef struct {
    int64_t step;
    double seconds;
    double gpu_utilization, loss_scale; // each only where the run has one
} Moment;

Event start_event(const Training *training, int64_t step);
Event tally_event(const Training *training, const char *name, const Tally *tally, Moment moment);
Event validation_event(const Training *training, const char *device, Moment moment, bool in_background);
Event done_event(const Training *training, Stop reason, const Progress *progress, const char *advice);

void event_add_validation(Event *event, const Metrics *metrics, const Settings *settings);

// Adds the metrics that the task has, as PREFIXloss and so on.
void event_add_metrics(Event *event, const char *prefix, const Metrics *metrics, Task task);
