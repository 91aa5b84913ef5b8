#include "cmd/trained.h"

#include <string.h>

#include "core/base/notice.h"

static bool sets_any(const char *override, const char *const *keys) {
    for (; *keys; keys++)
        if (starts_with(override, *keys) && strchr(".=", override[strlen(*keys)]))
            return true;
    return false;
}

static void explain_overrides(const Invocation *invocation) {
    static const char *const for_training[] = {
        "name",           "weights",        "optimizer",    "schedule", "epochs",
        "steps",          "monitor",        "checkpoint",   "report",   "data.shuffle",
        "data.drop_last", "data.normalize", "data.augment", "freeze",   "validate_every",
        "early_stop",     "rank_timeout",   "ema",          NULL};
    static const char *const for_splitting[] = {"seed", "data.val", "data.limit", NULL};
    for (int i = 0; i < invocation->override_count; i++)
        if (sets_any(invocation->overrides[i], for_training))
            note("'%s' only concerns training, so it changes nothing here", invocation->overrides[i]);
        else if (sets_any(invocation->overrides[i], for_splitting))
            note("with '%s' the splits are not the run's, so validation may include samples that it trained "
                 "on",
                 invocation->overrides[i]);
}

bool trained_open(Job *job, Checkpoint *checkpoint, const Invocation *invocation, bool averages_views) {
    static const char *const machine_keys[] = {"device", "threads", "precision", "micro_batch",
                                               "memory_limit"};
    const Preprocessing *known = &checkpoint->preprocessing;
    if (!checkpoint_open(invocation->pool, checkpoint, invocation->operands[0], false))
        return false;
    for (int i = 0; i < COUNT_OF(machine_keys); i++)
        node_remove(checkpoint->config, machine_keys[i]);
    if (!job_read(job, invocation, checkpoint->config))
        return false;
    explain_overrides(invocation);
    job->engine.averages_views = averages_views;
    job->data.dataset.preprocessing = *known;
    data_set_augmentation(&job->data);
    if (averages_views && known->shape.rank != 4)
        return refuse("--tta mirrors and shifts images, but this model takes %s numbers",
                      format_sample(known->shape).text);
    if ((job->data_settings.type->fit != NULL) != (known->table.count > 0))
        return node_refuse(node_get(job->settings.data, "type"), "this model was trained on %s",
                           known->table.count ? "a table" : "other data than a table");
    return job->data.regression == (known->targets.count > 0) ||
           node_refuse(node_get(checkpoint->config, "loss"),
                       "this model predicts %s, which that loss cannot score",
                       known->targets.count ? "numbers" : "classes");
}
