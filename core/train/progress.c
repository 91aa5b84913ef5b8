#include "core/train/progress.h"

static double gain(Monitor monitor, double value, double before) {
    return monitor_rises(monitor) ? value - before : before - value;
}

void progress_record(Progress *progress, const Settings *settings, int64_t step, const Metrics *metrics) {
    const EarlyStop *early = &settings->early_stop;
    bool is_first = progress->best_step == 0;
    double value = metrics_value(metrics, settings->monitor),
           watched = metrics_value(metrics, early->monitor);
    progress->validated_step = (double)step;
    if (is_first || gain(settings->monitor, value, progress->best) > 0) {
        progress->best = value;
        progress->best_step = (double)step;
    }
    progress->misses++;
    if (is_first || gain(early->monitor, watched, progress->watched) > early->min_delta) {
        progress->watched = watched;
        progress->misses = 0;
    }
}

bool progress_stops_early(const Progress *progress, const Settings *settings) {
    return settings->early_stop.patience && progress->misses >= settings->early_stop.patience;
}
