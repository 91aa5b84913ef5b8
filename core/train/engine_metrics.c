// The sums, counts and loss scale that an engine keeps on its device.
#include "core/train/pass.h"

static char *metrics_at(const Engine *engine, int64_t offset) {
    return (char *)engine->memory.base[STORAGE_METRICS] + offset;
}

bool engine_take_metrics(Engine *engine, Metrics *metrics) {
    return engine->backend->read(engine->backend, metrics->sums, metrics_at(engine, 0),
                                 sizeof metrics->sums) &&
           engine->backend->write(engine->backend, metrics_at(engine, 0), (double[METRIC_COUNT]){0},
                                  sizeof metrics->sums) &&
           ranks_sum(engine->ranks, metrics->sums, METRIC_COUNT);
}

static bool take_confusion(Engine *engine, int64_t *counts) {
    Backend *backend = engine->backend;
    const int64_t bytes = confusion_bytes(engine), cells = bytes / (int64_t)sizeof *counts;
    Pool pool = {0};
    double *sums = POOL_NEW(&pool, double, cells); // zeros at first, which are also what clears the device's
    bool ok = sums && backend->read(backend, counts, metrics_at(engine, CONFUSION_OFFSET), bytes) &&
              backend->write(backend, metrics_at(engine, CONFUSION_OFFSET), sums, bytes);
    for (int64_t i = 0; ok && i < cells; i++)
        sums[i] = (double)counts[i];
    ok = ok && ranks_sum(engine->ranks, sums, cells);
    for (int64_t i = 0; ok && i < cells; i++)
        counts[i] = (int64_t)sums[i];
    pool_free(&pool);
    return ok;
}

bool engine_take_scores(Engine *engine, Metrics *metrics, int64_t *confusion) {
    Pool pool = {0};
    int64_t *counts = confusion ? confusion : pool_alloc(&pool, (size_t)confusion_bytes(engine), 1);
    bool ok = counts && engine_take_metrics(engine, metrics) &&
              (!engine->counts_confusion || take_confusion(engine, counts));
    if (ok && engine->settings->task == TASK_PIXELS)
        metrics->miou = mean_iou(counts, engine->dataset->preprocessing.classes.count);
    pool_free(&pool);
    return ok;
}

bool engine_read_scaler(Engine *engine, float scaler[SCALER_COUNT]) {
    return engine->backend->read(engine->backend, scaler, metrics_at(engine, SCALER_OFFSET),
                                 SCALER_COUNT * sizeof *scaler);
}

bool engine_write_scaler(Engine *engine, const float scaler[SCALER_COUNT]) {
    return engine->backend->write(engine->backend, metrics_at(engine, SCALER_OFFSET), scaler,
                                  SCALER_COUNT * sizeof *scaler);
}
