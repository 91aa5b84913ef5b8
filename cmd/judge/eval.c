#include "cmd/judge/chosen_split.h"
#include "cmd/judge/details.h"
#include "cmd/judge/evaluation.h"
#include "cmd/judge/mistakes.h"
#include "cmd/trained.h"
#include "core/base/file_watch.h"
#include "core/report/class_text.h"
#include "core/report/confusion_text.h"
#include "core/report/metrics.h"
#include "core/report/terminal.h"
#include "core/train/run_events.h"

enum { SPLIT, TTA, WORST };

typedef struct {
    Job job;
    Checkpoint checkpoint;
    ChosenSplit chosen;
    Review review;
    Totals totals;
} Scoring;

static bool read_worst(Scoring *scoring, const char *given) {
    double count = 0;
    if (!given)
        return true;
    if (!flag_read_number("--worst", given, (FlagRange){.least = 1, .most = 1e6, .is_whole = true}, &count))
        return false;
    scoring->review.wanted = (int)count;
    scoring->job.engine.review = &scoring->review;
    return !schema_predicts_next(&scoring->checkpoint.schema) ||
           refuse("--worst lists samples, but a language model is scored on one long text");
}

static bool measure(Scoring *scoring) {
    Job *job = &scoring->job;
    const Evaluation evaluation = {&job->engine, &job->settings, &scoring->checkpoint};
    if (!job_build(job))
        return false;
    const LoaderJob timed = evaluation_loading(&evaluation, scoring->chosen.split);
    if (!job_open_device(job, &timed, NULL))
        return false;
    file_watch_begin();
    const bool ok = scoring->chosen.is_out_of_fold ? evaluate_out_of_fold(&evaluation, &job->data)
                                                   : evaluate_split(&evaluation, scoring->chosen.split);
    review_sort(&scoring->review);
    return ok && engine_take_totals(&job->engine, &scoring->totals);
}

static void show_details(FILE *out, const char *output, const json_t *details) {
    if (output && json_object_get(details, "per_class"))
        fprintf(out, "\n%s:", output);
    classes_print(out, json_object_get(details, "per_class"));
    classes_print(out, json_object_get(details, "precisions"));
    if (json_object_get(details, "confusion") && !json_object_get(details, "tokens"))
        confusion_print(out, json_object_get(details, "classes"), json_object_get(details, "confusion"));
}

static void show_result(Sink *sink, const json_t *fields) {
    FILE *out = sink->stream;
    print_plain(out, json_text_at(fields, "checkpoint"));
    fprintf(out, " on %s %s samples from ", format_count_at(fields, "samples").text,
            json_text_at(fields, "split"));
    print_plain(out, json_text_at(fields, "data"));
    if (json_object_get(fields, "pixels"))
        fprintf(out, ", with %s pixels that count", format_count_at(fields, "pixels").text);
    if (json_flag_at(fields, "tta"))
        fputs(", averaged over views", out);
    if (json_object_get(fields, "folds"))
        fprintf(out,
                json_flag_at(fields, "out_of_fold") ? ", each by the one of %d folds that held it out"
                                                    : ", by the mean of %d folds",
                (int)json_integer_at(fields, "folds"));
    fputc('\n', out);
    metrics_print(out, json_object_get(fields, "metrics"), fields, "");
    show_details(out, NULL, fields);
    const char *output = NULL;
    const json_t *details = NULL;
    json_object_foreach(json_object_get(fields, "outputs"), output, details) {
        show_details(out, output, details);
    }
    if (json_object_get(fields, "worst"))
        mistakes_print(out, json_object_get(fields, "worst"));
    if (*json_text_at(fields, "advice")) {
        fputc('\n', out);
        print_wrapped(out, json_text_at(fields, "advice"));
    }
}

static bool report(const Scoring *scoring, const Invocation *invocation) {
    const Engine *engine = &scoring->job.engine;
    const Network *network = &engine->network;
    const char *given = invocation->operands[1];
    json_t *worst = engine->review ? mistakes_to_json(engine->review, network) : NULL;
    if (engine->review && !worst)
        return false;
    Event event = event_new("eval");
    event_text(&event, "checkpoint", scoring->checkpoint.path);
    event_text(&event, "device", engine->backend->name);
    event_flag(&event, "tta", engine->averages_views);
    if (scoring->checkpoint.folds) {
        event_integer(&event, "folds", scoring->checkpoint.folds);
        event_flag(&event, "out_of_fold", scoring->chosen.is_out_of_fold);
    }
    event_text(&event, "split", split_names[scoring->chosen.name]);
    event_text(&event, "data", given ? given : scoring->chosen.split->source->name);
    event_integer(&event, "samples", (int64_t)sums_samples(&scoring->totals.sums));
    event_add_scores(&event, "", &network->scores, FROM_EVAL, &scoring->totals);
    event_add_details(&event, &network->heads, &scoring->totals);
    if (worst)
        event_value(&event, "worst", worst);
    event_add_advice(&event, scores_advise(invocation->pool, &network->scores, event.fields, ""));
    event_value(&event, "metrics", scores_to_json(&network->scores, FROM_EVAL));
    return command_report(invocation, event, show_result);
}

static bool evaluate(Invocation *invocation) {
    Scoring scoring = {0};
    bool ok = trained_open(&scoring.job, &scoring.checkpoint, invocation, invocation->flags[TTA]) &&
              read_worst(&scoring, invocation->flags[WORST]) &&
              split_choose(&scoring.chosen, &scoring.job, &scoring.checkpoint, invocation,
                           invocation->flags[SPLIT]) &&
              measure(&scoring) && report(&scoring, invocation);
    review_free(&scoring.review);
    checkpoint_close(&scoring.checkpoint);
    job_close(&scoring.job);
    return ok;
}

const Command eval_command = {
    .name = "eval",
    .operands = "CHECKPOINT [DATA]",
    .summary = "score a trained model",
    .fewest_operands = 1,
    .most_operands = 2,
    .flags = {[SPLIT] = {"--split", "train|val|test", "test by default, or val where there is none"},
              [TTA] = {"--tta", NULL,
                       "average over each image, its mirror and, if training shifted or cropped, such views"},
              [WORST] = {"--worst", "N", "list the N samples with the highest loss"}},
    .details =
        "Scores CHECKPOINT: a file, a run folder (its best checkpoint, or else its last), or a folder of "
        "folds.\n"
        "DATA is other data of the kind it was trained on; for a file of labels, add data.labels=FILE, for\n"
        "segmentation data.masks=DIR, and for detection data.boxes=PATH.",
    .heeds = MODEL_KEYS MACHINE_KEYS FILE_KEYS SPLIT_KEYS SAMPLE_KEYS "loss outputs batch_size",
    .run = evaluate,
};
