#include "cmd/compare/past_run.h"

#include <math.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/config/config.h"
#include "core/report/metrics_csv.h"
#include "core/report/trial_text.h"

// How far metrics.csv goes. The best validation goes straight to the row.
typedef struct {
    Sink sink;
    Event *row;
    double step, epochs, seconds;
} LogSummary;

static void summarise_row(Sink *sink, const json_t *fields) {
    LogSummary *log = (LogSummary *)sink;
    const char *key = NULL;
    const json_t *value = NULL;
    log->step = fmax(log->step, json_real_at(fields, "step"));
    log->seconds = fmax(log->seconds, json_real_at(fields, "seconds"));
    if (event_is(fields, "epoch"))
        log->epochs = fmax(log->epochs, json_real_at(fields, "epoch"));
    trial_copy_field(log->row, fields, training_loss.key.text);
    if (!json_flag_at(fields, "best"))
        return;
    event_integer(log->row, "best_step", llround(json_real_at(fields, "step")));
    json_object_foreach((json_t *)fields, key, value) {
        if (starts_with(key, "val_"))
            trial_copy_field(log->row, fields, key);
    }
}

static bool list_metrics(Pool *pool, PastRun *run, const Schema *schema) {
    Heads heads = run->job.settings.heads;
    Scores scores;
    if (!heads_bind(&heads, schema, pool) || !scores_list(&scores, &heads, pool))
        return false;
    event_value(&run->row, "metrics", scores_to_json(&scores, FROM_VALIDATION));
    return true;
}

// The log says enough of a run whose checkpoints are gone or damaged, so that is only a note.
static bool read_checkpoint(PastRun *run, Progress *progress) {
    Pool pool = {0};
    Checkpoint checkpoint = {0};
    const char *last = path_join(&pool, run->place.path, RUN_LAST);
    const char *best = path_join(&pool, run->place.path, RUN_BEST);
    const char *path = !last || !best ? NULL : path_exists(last) ? last : path_exists(best) ? best : NULL;
    run->has_checkpoint = path && checkpoint_open(&pool, &checkpoint, path, false) &&
                          (path != last || checkpoint_read_progress(&checkpoint, progress)) &&
                          list_metrics(&pool, run, &checkpoint.schema);
    run->fingerprint = checkpoint.fingerprint;
    const bool is_unusable = path && !run->has_checkpoint && error_last()->kind == ERROR_INPUT;
    const bool ok = last && best && (!path || run->has_checkpoint || is_unusable);
    if (is_unusable) {
        note("%s; the run is compared without it", error_last()->message);
        *progress = (Progress){0};
    }
    checkpoint_close(&checkpoint);
    pool_free(&pool);
    return ok;
}

// A folder does not say whether a run is paused, killed, diverged or still going.
static const char *status_of(const Settings *settings, const LogSummary *log, const Progress *progress) {
    if (settings->epochs == EPOCHS_AUTO ? progress->planned_steps > 0 && log->step >= progress->planned_steps
        : settings->epochs              ? log->epochs >= (double)settings->epochs
                                        : log->step >= (double)settings->steps)
        return "completed";
    return settings->early_stop.patience && progress->misses >= settings->early_stop.patience ? "early_stop"
                                                                                              : "unfinished";
}

bool past_run_read(Pool *pool, const Command *command, PastRun *run) {
    const char *config = path_join(pool, run->place.path, RUN_CONFIG);
    const char *metrics = path_join(pool, run->place.path, RUN_METRICS);
    const Invocation without_overrides = {.pool = pool, .command = command};
    LogSummary log = {.sink.show = summarise_row, .row = &run->row};
    Progress progress = {0};
    run->row = event_part();
    event_text(&run->row, "run", run->place.path);
    if (!config || !metrics || !job_read(&run->job, &without_overrides, config_load(pool, config, NULL)))
        return false;
    Node *count = node_get(node_get(run->job.config, "folds"), "count");
    if (run->place.is_fold && count && !node_set(run->job.config, "folds", count)) // its name says which one
        return false;
    if (path_exists(metrics) && !metrics_csv_replay(metrics, &log.sink))
        return false;
    if (!read_checkpoint(run, &progress))
        return false;
    run->val_samples = llround(progress.val_samples);
    log.step = fmax(log.step, progress.step);
    event_text(&run->row, "status", status_of(&run->job.settings, &log, &progress));
    event_integer(&run->row, "step", llround(log.step));
    event_real(&run->row, "seconds", fmax(log.seconds, progress.seconds));
    return !run->row.broken || fail("out of memory");
}
