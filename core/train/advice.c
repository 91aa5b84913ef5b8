#include "core/train/advice.h"

static const char *advice_on_time(const Training *training, const Progress *progress,
                                  double gpu_utilization) {
    const double worth_saving = 5, large_share = 0.25;
    const TimeSpent *spent = &progress->spent;
    double largest =
        fmax(fmax(spent->data_wait, spent->validation), fmax(spent->saving, spent->communication));
    if (progress->seconds < worth_saving)
        return NULL;
    if (largest < large_share * progress->seconds)
        return training->engine->backend->utilization && gpu_utilization < 0.5
                   ? "the GPU was idle most of the time; 'trainer sweep CONFIG batch_size=32,256,2048 "
                     "device=cpu,cuda' shows what would be faster"
                   : NULL;
    if (largest == spent->validation)
        return "validation took much of the time; validate less often (validate_every) or on less (data.val)";
    if (largest == spent->saving)
        return "saving took much of the time; raise checkpoint.every or validate_every, or put --out on a "
               "faster disk";
    if (largest == spent->communication)
        return "the ranks spent much of the time waiting for one another; a larger batch_size or fewer ranks "
               "would waste less";
    return training->engine->dataset->crops
               ? "training waited for data; resized_crop wants more cores, and shift needs none"
               : "training waited for data, so the model could be larger at no cost; if the data is not in "
                 "memory, a faster disk would help";
}

const char *run_advice(const Training *training, const Progress *progress, double gpu_utilization) {
    enum { CLEAR_MISSES = 10 };
    const char *advice = advice_on_time(training, progress, gpu_utilization);
    if (!advice && !training->engine->settings->early_stop.patience && progress->misses >= CLEAR_MISSES &&
        progress->best_step <= progress->step / 2)
        return "validation was best in the first half of the run; early_stop would save the rest, and "
               "dropout or augmentation may help";
    return advice;
}
