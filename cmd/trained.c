#include "cmd/trained.h"

#include "core/train/fold.h"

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
    if (job->settings.precision == PRECISION_AUTO) // so that scores and answers are the same on every device
        job->settings.precision = PRECISION_FP32;
    job->engine.averages_views = averages_views;
    job->data.dataset.preprocessing = *known;
    data_set_augmentation(&job->data);
    if (averages_views && known->shape.rank != 4)
        return refuse("--tta mirrors and shifts images, but this model takes %s numbers",
                      format_sample(known->shape).text);
    const DataType *type = job->data_settings.type;
    if (type->takes_tokens != (known->vocabulary.count > 0) ||
        (type->task == TASK_TOKENS) != known->predicts_tokens ||
        (type->fit && type->task != TASK_TOKENS) != (known->table.count > 0))
        return node_refuse(node_get(job->settings.data, "type"),
                           "this model was trained on another kind of data");
    if (job->data_settings.series.window &&
        (known->shape.rank != 3 || known->shape.dims[1] != job->data_settings.series.window))
        return node_refuse(node_get(job->settings.data, "window"), "this model takes samples of %s",
                           format_sample(known->shape).text);
    if (known->vocabulary.count &&
        !node_is_word(node_get(job->settings.data, "tokens"), token_kinds[known->tokens]))
        return node_refuse(node_get(job->settings.data, "tokens"), "this model was trained on tokens: %s",
                           token_kinds[known->tokens]);
    return job->data.regression == (known->targets.count > 0) ||
           node_refuse(node_get(checkpoint->config, "loss"),
                       "this model predicts %s, which that loss cannot score",
                       known->targets.count ? "numbers" : "classes");
}

// Starting a GPU takes longer than a small model needs for thousands of samples.
bool trained_load_for_answers(Job *job, const Checkpoint *checkpoint, bool one_by_one) {
    const double small_flops = 1e7;
    Node *device = job->settings.device;
    if (!job_build(job))
        return false;
    if (node_is_word(device, "auto") && (one_by_one || engine_forward_flops(&job->engine) < small_flops))
        job->settings.device = node_scalar(device, "cpu");
    return job->settings.device && job_open_device(job, NULL, NULL) && engine_allocate(&job->engine) &&
           weights_load(&job->engine, &checkpoint->stored, NULL) && fold_norms(&job->engine);
}
