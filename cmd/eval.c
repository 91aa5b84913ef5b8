#include <string.h>

#include "cmd/trained.h"
#include "core/base/clock.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/report/bar.h"
#include "core/report/confusion_text.h"
#include "core/train/fit.h"
#include "core/train/run_events.h"

enum { SPLIT, TTA };

#define SPLIT_KEYS "seed data.val data.limit data.on_error "

typedef struct {
    Job job;
    Checkpoint checkpoint;
    SplitName split_name;
    const Split *split;
    LoaderJob loading;
    Metrics metrics;
    int64_t *confusion; // [classes, classes], or NULL
} Evaluation;

static bool is_at(const DataPlace *place, const char *path) {
    return place->path && (strcmp(place->path, path) == 0 || path_is_same(place->path, path));
}

// DATA is scored whole, as the test split. In a published set's folder, --split train picks the other files.
// One folder of masks may serve all photos, which a file of labels cannot.
static bool use_given_data(Evaluation *evaluation, const Invocation *invocation) {
    DataSettings *data = &evaluation->job.data_settings;
    const char *path = path_resolve(invocation->pool, NULL, invocation->operands[1]);
    const Node *masks = node_get(data->node, "masks"),
               *targets = masks ? masks : node_get(data->node, "labels");
    if (!path)
        return false;
    const bool lacks_targets = targets && !targets->document->is_argument && !is_at(&data->train, path);
    if (lacks_targets && (is_at(&data->test, path) || is_at(&data->val.place, path)))
        data->test = is_at(&data->test, path) ? data->test : data->val.place;
    else if (lacks_targets && !masks)
        return refuse("%s needs its own labels; add data.labels=FILE", invocation->operands[1]);
    else
        data->test = (DataPlace){path, data->train.options, evaluation->split_name == SPLIT_TEST};
    if (lacks_targets && masks && data->test.path == path)
        note("the masks of %s are looked for among the training masks; if it has its own, add data.masks=DIR",
             invocation->operands[1]);
    data->has_test = true;
    return evaluation->split_name != SPLIT_VAL || refuse("DATA is scored whole, so it has no validation "
                                                         "split; for data that has moved, use data.path=%s",
                                                         invocation->operands[1]);
}

static bool open_data(Evaluation *evaluation, const Invocation *invocation) {
    Job *job = &evaluation->job;
    const char *asked = invocation->flags[SPLIT], *given = invocation->operands[1];
    evaluation->split_name = given || job->data_settings.has_test ? SPLIT_TEST : SPLIT_VAL;
    for (int i = 0; asked && strcmp(asked, split_names[evaluation->split_name]) != 0; i++) {
        if (!split_names[i])
            return refuse("--split: expected train, val or test, but found '%.100s'", asked);
        evaluation->split_name = (SplitName)i;
    }
    for (int i = 0; !given && i < invocation->override_count; i++)
        if (override_sets_any(invocation->overrides[i], SPLIT_KEYS))
            note("with '%s' the splits are not the run's, so validation may include samples that it trained "
                 "on",
                 invocation->overrides[i]);
    if (given && !use_given_data(evaluation, invocation))
        return false;
    evaluation->split = data_open_split(&job->data, given ? SPLIT_TEST : evaluation->split_name,
                                        &evaluation->checkpoint.preprocessing);
    bool same = true;
    if (evaluation->split && job->data.dataset.fingerprint &&
        !data_matches(&job->data, evaluation->checkpoint.fingerprint, &same))
        return false;
    if (!same)
        note("%s is not the data that the model was trained on, so this split is not the run's",
             evaluation->split->source->name);
    return evaluation->split != NULL;
}

static bool load_model(Evaluation *evaluation) {
    Job *job = &evaluation->job;
    const Settings *settings = &job->settings;
    job->engine.counts_confusion = true;
    if (!job_build(job))
        return false;
    int samples = settings->micro_batch ? settings->micro_batch : model_modest_pass(&job->engine.model);
    evaluation->loading = evaluation_job(evaluation->split, (int)min64(samples, settings->batch_size), NULL);
    evaluation_follow_streams(&evaluation->loading, settings->batch_size);
    return job_open_device(job, &evaluation->loading, NULL) &&
           (settings->micro_batch ? plan_passes(&job->engine, &evaluation->loading, NULL)
                                  : fit_passes(&job->engine, &evaluation->loading, NULL, 0)) &&
           engine_allocate(&job->engine) && weights_load(&job->engine, &evaluation->checkpoint.stored, NULL);
}

static bool measure(Evaluation *evaluation, Pool *pool) {
    Engine *engine = &evaluation->job.engine;
    int64_t steps = batching_steps(&evaluation->loading.batching),
            classes = engine->dataset->preprocessing.classes.count;
    evaluation->loading.steps.end = steps;
    Loader *loader = loader_start(engine->backend, &evaluation->loading);
    bool ok = loader != NULL;
    double drawn = clock_seconds();
    for (int64_t step = 0; ok && step < steps; step++) {
        ok = engine_step(engine, loader, step);
        if (clock_seconds() - drawn >= 0.1) {
            bar_draw("evaluating", (double)(step + 1) / (double)steps, "");
            drawn = clock_seconds();
        }
    }
    evaluation->confusion = engine->counts_confusion ? POOL_NEW(pool, int64_t, classes * classes) : NULL;
    ok = ok && (evaluation->confusion || !engine->counts_confusion) &&
         engine_take_scores(engine, &evaluation->metrics, evaluation->confusion);
    loader_stop(loader);
    return ok;
}

static void add_confusion(Event *event, const Classes *classes, const int64_t *counts) {
    json_t *names = json_array(), *rows = json_array();
    for (int actual = 0; actual < classes->count; actual++) {
        json_t *row = json_array();
        for (int predicted = 0; predicted < classes->count; predicted++)
            event_append(event, row, json_integer(*counts++));
        event_append(event, rows, row);
        event_append(event, names, json_string(classes->names[actual]));
    }
    event_value(event, "classes", names);
    event_value(event, "confusion", rows);
}

static Event result_event(const Evaluation *evaluation, const char *given_data) {
    Task task = evaluation->job.settings.task;
    Event event = event_new("eval");
    event_text(&event, "checkpoint", evaluation->checkpoint.stored.file.path);
    event_text(&event, "device", evaluation->job.engine.backend->name);
    event_value(&event, "tta", json_boolean(evaluation->job.engine.averages_views));
    event_text(&event, "split", split_names[evaluation->split_name]);
    event_text(&event, "data", given_data ? given_data : evaluation->split->source->name);
    event_integer(&event, "samples", (int64_t)evaluation->metrics.sums[METRIC_SAMPLES]);
    event_add_metrics(&event, "", &evaluation->metrics, task);
    if (task == TASK_PIXELS || task == TASK_TOKENS)
        event_integer(&event, task == TASK_PIXELS ? "pixels" : "tokens",
                      (int64_t)evaluation->metrics.sums[METRIC_TARGETS]);
    if (task != TASK_NUMBERS)
        event_real(&event, "error_rate", 1 - metrics_value(&evaluation->metrics, MONITOR_ACCURACY));
    if (evaluation->confusion)
        add_confusion(&event, &evaluation->job.data.dataset.preprocessing.classes, evaluation->confusion);
    return event;
}

static void show_result(Sink *sink, const json_t *fields) {
    FILE *out = sink->stream;
    print_plain(out, field_text(fields, "checkpoint"));
    fprintf(out, " on %s %s samples from ", format_count(field_integer(fields, "samples")).text,
            field_text(fields, "split"));
    print_plain(out, field_text(fields, "data"));
    if (json_object_get(fields, "pixels"))
        fprintf(out, ", with %s pixels that count", format_count(field_integer(fields, "pixels")).text);
    if (json_is_true(json_object_get(fields, "tta")))
        fputs(", averaged over views", out);
    fprintf(out, "\nloss %.5g, ", field_real(fields, "loss"));
    if (json_object_get(fields, "perplexity"))
        fprintf(out, "perplexity %.5g, ", field_real(fields, "perplexity"));
    if (json_object_get(fields, "miou"))
        fprintf(out, "mIoU %s, ", format_percent(field_real(fields, "miou")).text);
    if (json_object_get(fields, "accuracy"))
        fprintf(out, "accuracy %s, error rate %s\n", format_percent(field_real(fields, "accuracy")).text,
                format_percent(field_real(fields, "error_rate")).text);
    else
        fprintf(out, "rmse %.5g, mae %.5g\n", field_real(fields, "rmse"), field_real(fields, "mae"));
    if (json_object_get(fields, "confusion") && !json_object_get(fields, "tokens"))
        confusion_print(out, json_object_get(fields, "classes"), json_object_get(fields, "confusion"),
                        json_object_get(fields, "pixels") != NULL);
}

static bool evaluate(Invocation *invocation) {
    Evaluation evaluation = {0};
    bool ok = trained_open(&evaluation.job, &evaluation.checkpoint, invocation, invocation->flags[TTA]) &&
              open_data(&evaluation, invocation) && load_model(&evaluation) &&
              measure(&evaluation, invocation->pool) &&
              command_report(invocation, result_event(&evaluation, invocation->operands[1]), show_result);
    checkpoint_close(&evaluation.checkpoint);
    job_close(&evaluation.job);
    return ok;
}

const Command eval_command = {
    .name = "eval",
    .operands = "CHECKPOINT [DATA]",
    .summary = "score a trained model",
    .fewest_operands = 1,
    .most_operands = 2,
    .flags =
        {[SPLIT] = {"--split", "train|val|test", "test by default, or val where there is none"},
         [TTA] = {"--tta", NULL,
                  "average over each image, its mirror and, if training shifted or cropped, such views"}},
    .details = "Scores CHECKPOINT, a file or a run folder (its best checkpoint, or else its last).\n"
               "DATA is other data of the kind it was trained on; for arrays, add data.labels=FILE, and for\n"
               "segmentation, data.masks=DIR.",
    .heeds = MODEL_KEYS MACHINE_KEYS FILE_KEYS SPLIT_KEYS
    "loss batch_size data.path data.labels data.masks data.test data.source data.label data.target data.text "
    "data.ignore data.stride data.horizon data.stateful data.context data.size data.channels data.window "
    "data.tokens data.augment",
    .run = evaluate,
};
