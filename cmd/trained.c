#include "cmd/trained.h"

#include "core/base/notice.h"
#include "core/engine/fold.h"
#include "core/store/folds.h"

static bool count_parameters(const Job *job, Shape image, int64_t *count) {
    Schema schema = job->data.dataset.schema;
    Blueprint blueprint = job_blueprint(job);
    Network network = {0};
    schema_resize_image(&schema, image);
    blueprint.schema = &schema;
    const bool ok = network_build(&network, &blueprint);
    *count = network.model.parameter_values;
    network_free(&network);
    return ok;
}

// Weights for each place of a 16x16 photo have the right shape for 8x32 too, but would meet other places. So
// the test is whether twice the size needs more of them.
static bool check_other_size(const Job *job, Shape trained) {
    const Node *size = node_get(job->data_settings.node, "size");
    const int height = trained.dims[1], width = trained.dims[2];
    int64_t own = 0, doubled = 0, asked = 0;
    if (!count_parameters(job, trained, &own))
        return false;
    const bool can_double = count_parameters(job, (Shape)DIMS(1, 2 * height, 2 * width), &doubled);
    if (!can_double && error_last()->kind == ERROR_SYSTEM)
        return false;
    const bool is_bound = !can_double || doubled != own;
    if (!is_bound && !count_parameters(job, job->data.dataset.schema.fields->shape, &asked)) {
        error_prepend("the model, which was trained at %dx%d, does not fit this size: ", height, width);
        node_blame(size);
        return false;
    }
    return (!is_bound && asked == own) ||
           node_refuse(size,
                       "this model takes only %dx%d, since it has weights or shapes for each place, as after "
                       "flatten or in position_embedding",
                       height, width);
}

bool trained_adopt(Job *job, const Checkpoint *checkpoint) {
    job->copies = checkpoint->folds;
    return data_adopt(&job->data, &checkpoint->schema) &&
           (!trained_is_resized(job, checkpoint) || check_other_size(job, checkpoint->schema.fields->shape));
}

bool trained_open(Job *job, Checkpoint *checkpoint, const Invocation *invocation, bool averages_views) {
    for (int i = 0; i < invocation->override_count; i++)
        if (override_sets_any(invocation->overrides[i], "folds"))
            return refuse("'%.100s': the folds are fixed by the run that trained the model",
                          invocation->overrides[i]);
    if (!checkpoint_open_model(invocation->pool, checkpoint, invocation->operands[0]))
        return false;
    for (int i = checkpoint->config->count - 1; i >= 0; i--)
        if (override_sets_any(checkpoint->config->items[i]->key, MACHINE_KEYS))
            node_remove(checkpoint->config, checkpoint->config->items[i]->key);
    if (!job_read(job, invocation, checkpoint->config) || !job_choose_model(job, checkpoint->architecture))
        return false;
    if (job->settings.precision == PRECISION_AUTO) // so that scores and answers are the same on every device
        job->settings.precision = PRECISION_FP32;
    job->engine.averages_views = averages_views;
    const Shape first = checkpoint->schema.fields->shape;
    if (averages_views && schema_image(&checkpoint->schema) < 0)
        return refuse("--tta mirrors and shifts images, but this model takes %s numbers",
                      format_sample(first).text);
    const Schema *known = &checkpoint->schema;
    if (averages_views && field_has_boxes(schema_target(known, 0)))
        return refuse("--tta averages answers, which cannot be done with boxes");
    if (averages_views && !augmentation_mirrors_left_to_right(&job->data_settings.augment) &&
        (known->targets > 1 || schema_target(known, 0)->dtype != DTYPE_I32))
        note("--tta mirrors the images, which training did not; a target that has a left and a right will "
             "come out wrong");
    Heads heads =
        job->settings.heads; // a loss that does not suit the model is refused before any data is read
    return trained_adopt(job, checkpoint) && heads_bind(&heads, &job->data.dataset.schema, invocation->pool);
}

// Starting a GPU takes longer than a small model needs for thousands of samples.
bool trained_place(Job *job, bool one_by_one) {
    const double small_flops = 1e7;
    Node *device = job->settings.device;
    if (node_is_word(device, "auto") &&
        (one_by_one || network_forward_flops(&job->engine.network) < small_flops))
        job->settings.device = node_scalar(device, "cpu");
    return job->settings.device && job_open_device(job, NULL, NULL) && engine_allocate(&job->engine);
}

bool trained_load_for_answers(Job *job, const Checkpoint *checkpoint, bool one_by_one) {
    NormFolds folds;
    return trained_place(job, one_by_one) && checkpoint_load(&job->engine, checkpoint) &&
           fold_model(&job->engine, &folds) && fold_weights(&job->engine, &folds);
}
