#include <string.h>

#include "cmd/trained.h"
#include "core/base/clock.h"
#include "core/base/file_watch.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/engine/fitting.h"
#include "core/report/bar.h"
#include "core/report/confusion_text.h"
#include "core/report/metrics.h"
#include "core/report/precision_text.h"
#include "core/train/run_events.h"

enum { SPLIT, TTA };

#define SPLIT_KEYS "seed data.seed data.group data.val data.limit data.on_error "

typedef struct {
    Job job;
    Checkpoint checkpoint;
    SplitName split_name;
    const Split *split;
    LoaderJob loading;
    Totals totals;
} Evaluation;

static bool is_at(const DataPlace *place, const char *path) {
    return place->path && (strcmp(place->path, path) == 0 || path_is_same(place->path, path));
}

// The key of the masks or boxes, of which one lot may serve all photos; or NULL.
static const char *shared_targets(const Node *section) {
    return node_get(section, "masks") ? "masks" : node_get(section, "boxes") ? "boxes" : NULL;
}

// Targets that the config has in files of their own are those of the training data.
static bool has_own_targets(const Node *section) {
    const Node *targets = node_get(section, shared_targets(section) ? shared_targets(section) : "labels");
    targets = targets && targets->kind == NODE_MAP ? targets->items[0] : targets;
    return !targets || !targets->is_path || targets->document->is_argument;
}

// DATA is scored whole, as the test split. In a published set's folder, --split train picks the other files.
// Only a list that is given with it picks from it.
static bool use_given_data(Evaluation *evaluation, const Invocation *invocation) {
    DataSettings *data = &evaluation->job.data_settings;
    const char *path = path_resolve(invocation->pool, NULL, invocation->operands[1]);
    if (!path)
        return false;
    const char *shared = shared_targets(data->node);
    const Node *list = node_get(data->node, "list");
    const bool is_trained_on = is_at(&data->train, path),
               keeps_section = list ? list->document->is_argument : is_trained_on,
               lacks_targets = !has_own_targets(data->node) && !is_trained_on;
    if (lacks_targets && (is_at(&data->test, path) || is_at(&data->val.place, path)))
        data->test = is_at(&data->test, path) ? data->test : data->val.place;
    else
        data->test = (DataPlace){.path = path,
                                 .section = keeps_section ? data->node : NULL,
                                 .options = data->train.options,
                                 .official_test = evaluation->split_name == SPLIT_TEST};
    if (lacks_targets && shared && data->test.path == path)
        note("the %s of %s are looked for among the training %s; if it has its own, add data.%s=DIR", shared,
             invocation->operands[1], shared, shared);
    data->has_test = true;
    return evaluation->split_name != SPLIT_VAL || refuse("DATA is scored whole, so it has no validation "
                                                         "split; for data that has moved, use data.path=%s",
                                                         invocation->operands[1]);
}

// The keys of the training files say nothing of a split that has files of its own.
static void note_training_keys(const DataSettings *data, const DataPlace *scored, const char *split) {
    static const char *const keys[] = {"path", "list", "boxes", "masks", "labels"};
    enum { FIRST_INHERITED = 2 }; // a split that lacks one of these takes the training data's
    for (int i = 0; scored->section && scored->section != data->node && i < COUNT_OF(keys); i++) {
        const Node *given = node_get(data->node, keys[i]);
        if (given && given->document->is_argument &&
            (i < FIRST_INHERITED || node_get(scored->section, keys[i])))
            note("data.%s is for the training data, so it changes nothing in the %s split; to score other "
                 "data, give its path after the checkpoint",
                 keys[i], split);
    }
}

static bool open_data(Evaluation *evaluation, const Invocation *invocation) {
    Job *job = &evaluation->job;
    const DataSettings *data = &job->data_settings;
    const char *asked = invocation->flags[SPLIT], *given = invocation->operands[1];
    evaluation->split_name = given || data->has_test ? SPLIT_TEST : SPLIT_VAL;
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
    if (!given && evaluation->split_name != SPLIT_TRAIN)
        note_training_keys(data, evaluation->split_name == SPLIT_VAL ? &data->val.place : &data->test,
                           split_names[evaluation->split_name]);
    if (given && !use_given_data(evaluation, invocation))
        return false;
    evaluation->split = data_open_split(&job->data, given ? SPLIT_TEST : evaluation->split_name);
    bool same = true;
    if (evaluation->split && job->data.dataset.fingerprint &&
        !trained_is_resized(job, &evaluation->checkpoint) &&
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
    if (!job_build(job))
        return false;
    int samples =
        settings->micro_batch ? settings->micro_batch : model_modest_pass(&job->engine.network.model);
    evaluation->loading = evaluation_job(evaluation->split, (int)min64(samples, settings->batch_size), NULL);
    evaluation_follow_streams(&evaluation->loading, settings->batch_size);
    return job_open_device(job, &evaluation->loading, NULL) &&
           (settings->micro_batch ? plan_passes(&job->engine, &evaluation->loading, NULL)
                                  : fit_passes(&job->engine, &evaluation->loading, NULL, 0)) &&
           engine_allocate(&job->engine) && weights_load(&job->engine, &evaluation->checkpoint.stored, NULL);
}

static bool measure(Evaluation *evaluation) {
    Engine *engine = &evaluation->job.engine;
    int64_t steps = batching_steps(&evaluation->loading.batching);
    evaluation->loading.steps.end = steps;
    file_watch_begin();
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
    ok = ok && engine_take_totals(engine, &evaluation->totals) && file_watch_check();
    loader_stop(loader);
    return ok;
}

static void add_confusion(Event *event, const Names *classes, const int64_t *counts) {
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

static void add_precisions(Event *event, const Names *classes, const ClassPrecision *precisions) {
    json_t *list = json_array();
    for (int i = 0; i < classes->count; i++) {
        Event own = {json_object()};
        event_text(&own, "label", classes->names[i]);
        event_integer(&own, "boxes", precisions[i].true_boxes);
        event_real(&own, "ap", precisions[i].ap);
        event_real(&own, "ap50", precisions[i].ap50);
        event_append(event, list, own.fields);
        event->broken |= own.broken;
    }
    event_value(event, "precisions", list);
}

// What a head has beside its metrics.
static void add_details(Event *event, const Evaluation *evaluation, int index) {
    const Field *target = evaluation->job.engine.network.heads.items[index].field;
    const Totals *totals = &evaluation->totals;
    if (field_has_places(target))
        event_integer(event, target->codec.kind == CODEC_TOKENIZER ? "tokens" : "pixels",
                      (int64_t)totals->sums.of[index][SUM_TARGETS]);
    if (totals->confusion[index])
        add_confusion(event, &target->codec.names, totals->confusion[index]);
    if (totals->precisions)
        add_precisions(event, &target->codec.names, totals->precisions);
}

static void add_outputs(Event *event, const Evaluation *evaluation) {
    const Heads *heads = &evaluation->job.engine.network.heads;
    Event outputs = {json_object()};
    for (int i = 0; i < heads->count; i++) {
        Event output = {json_object()};
        add_details(&output, evaluation, i);
        event_value(&outputs, heads->items[i].name, output.fields);
        outputs.broken |= output.broken;
    }
    event_value(event, "outputs", outputs.fields);
    event->broken |= outputs.broken;
}

static Event result_event(const Evaluation *evaluation, const char *given_data) {
    const Network *network = &evaluation->job.engine.network;
    Event event = event_new("eval");
    event_text(&event, "checkpoint", evaluation->checkpoint.stored.file.path);
    event_text(&event, "device", evaluation->job.engine.backend->name);
    event_value(&event, "tta", json_boolean(evaluation->job.engine.averages_views));
    event_text(&event, "split", split_names[evaluation->split_name]);
    event_text(&event, "data", given_data ? given_data : evaluation->split->source->name);
    event_integer(&event, "samples", (int64_t)sums_samples(&evaluation->totals.sums));
    event_add_scores(&event, "", &network->scores, FROM_EVAL, &evaluation->totals);
    if (network->heads.count == 1)
        add_details(&event, evaluation, 0);
    else
        add_outputs(&event, evaluation);
    event_value(&event, "metrics", scores_to_json(&network->scores, FROM_EVAL));
    return event;
}

// Each output's start a line.
static void show_metrics(FILE *out, const json_t *fields) {
    const json_t *metrics = json_object_get(fields, "metrics");
    const char *output = "";
    for (int i = 0; i < metrics_count(metrics); i++) {
        const ListedMetric metric = metric_at(metrics, i);
        const double value = field_real(fields, metric.name);
        if (strcmp(metric.output, output) != 0)
            fprintf(out, "\n%s: ", output = metric.output);
        else
            fputs(i ? ", " : "\n", out);
        fprintf(out, "%s %s", metric.title,
                (metric.is_share ? format_percent(value) : format_short("%.5g", value)).text);
    }
    fputc('\n', out);
}

static void show_confusion(FILE *out, const char *output, const json_t *details) {
    if (!json_object_get(details, "confusion") || json_object_get(details, "tokens"))
        return;
    if (output)
        fprintf(out, "\n%s:", output);
    confusion_print(out, json_object_get(details, "classes"), json_object_get(details, "confusion"),
                    json_object_get(details, "pixels") != NULL);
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
    show_metrics(out, fields);
    show_confusion(out, NULL, fields);
    if (json_object_get(fields, "precisions"))
        precisions_print(out, json_object_get(fields, "precisions"));
    const char *output = NULL;
    const json_t *details = NULL;
    json_object_foreach(json_object_get(fields, "outputs"), output, details) {
        show_confusion(out, output, details);
    }
}

static bool evaluate(Invocation *invocation) {
    Evaluation evaluation = {0};
    bool ok = trained_open(&evaluation.job, &evaluation.checkpoint, invocation, invocation->flags[TTA]) &&
              open_data(&evaluation, invocation) && load_model(&evaluation) && measure(&evaluation) &&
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
    .details =
        "Scores CHECKPOINT, a file or a run folder (its best checkpoint, or else its last).\n"
        "DATA is other data of the kind it was trained on; for a file of labels, add data.labels=FILE, for\n"
        "segmentation data.masks=DIR, and for detection data.boxes=PATH.",
    .heeds = MODEL_KEYS MACHINE_KEYS FILE_KEYS SPLIT_KEYS
    "loss outputs batch_size data.weight data.inputs data.label_separator data.path data.labels data.masks "
    "data.test data.source data.label data.target data.text "
    "data.ignore data.stride data.time data.horizon data.stateful data.context data.size "
    "data.channels data.window "
    "data.tokens data.augment data.mask_classes data.unlisted data.boxes data.list data.names data.format "
    "data.file",
    .run = evaluate,
};
