#include "core/report/trial_text.h"

#include <math.h>
#include <string.h>

#include "core/report/page.h"

const MeasureInfo measures[MEASURE_COUNT] = {
    [MEASURE_THROUGHPUT] = {"samples_per_s", "samples/s", "Samples a second", true},
    [MEASURE_EPOCH] = {"epoch_seconds", "epoch", "Time for an epoch"},
    [MEASURE_MEMORY] = {"memory_bytes", "memory", "Memory"},
    [MEASURE_TIME] = {"seconds", "time", "Time for the run"},
    [MEASURE_LOSS] = {"val_loss", "val loss", "Validation loss"},
    [MEASURE_ACCURACY] = {"val_accuracy", "val acc", "Validation accuracy", true},
    [MEASURE_RMSE] = {"val_rmse", "val rmse", "Validation RMSE"},
    [MEASURE_PERPLEXITY] = {"val_perplexity", "val ppl", "Validation perplexity"},
    [MEASURE_MIOU] = {"val_miou", "val mIoU", "Validation mIoU", true},
};

ShortText measure_text(const json_t *trial, Measure measure) {
    double value = field_real(trial, measures[measure].key);
    bool is_time = measure == MEASURE_EPOCH || measure == MEASURE_TIME;
    ShortText out = format_figure(value);
    if (isnan(value))
        return out;
    if (is_time && value < 0.9995) {
        snprintf(out.text, sizeof out.text, value < 0.01 ? "%.2fms" : "%.0fms", 1000 * value);
        return out;
    }
    return is_time                                                  ? format_duration(value)
           : measure == MEASURE_MEMORY                              ? format_bytes(llround(value))
           : measure == MEASURE_ACCURACY || measure == MEASURE_MIOU ? format_percent(value)
                                                                    : out;
}

bool any_trial_has(const json_t *trials, const char *key) {
    for (size_t i = 0; i < json_array_size(trials); i++)
        if (json_object_get(json_array_get(trials, i), key))
            return true;
    return false;
}

const char *setting_text(Pool *pool, const json_t *value) {
    const size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(15);
    if (!value || json_is_string(value))
        return value ? json_string_value(value) : "";
    size_t length = json_dumpb(value, NULL, 0, flags);
    char *text = POOL_NEW(pool, char, length + 1);
    return text && json_dumpb(value, text, length, flags) ? text : "?";
}

const char *trial_fault(const json_t *trial) {
    const char *status = field_text(trial, "status");
    return strcmp(status, "ok") == 0              ? NULL
           : strcmp(status, "out_of_memory") == 0 ? "out of memory"
                                                  : "failed";
}
