#include "cmd/run_setup.h"

#include <signal.h>

#include "cmd/device.h"
#include "cmd/judge/verdict.h"
#include "cmd/leakage.h"
#include "cmd/team.h"
#include "core/base/notice.h"
#include "core/config/yaml.h"
#include "core/engine/state.h"
#include "core/store/carried.h"
#include "core/train/memory_advice.h"
#include "datasets/cache/scratch.h"
#include "datasets/dataset/holdout.h"

static atomic_int stop_signal;

static void request_stop(int signal_number) {
    atomic_compare_exchange_strong(&stop_signal, &(int){0}, signal_number);
}

static const struct sigaction stopping = {.sa_handler = request_stop, .sa_flags = SA_RESTART};

void run_catch_pause(void) {
    sigaction(SIGUSR1, &stopping, NULL);
}

// A closed terminal or pipe stops the run with a checkpoint too, unless nohup asked it to go on.
static void catch_signals(void) {
    struct sigaction hangup;
    sigaction(SIGINT, &stopping, NULL);
    sigaction(SIGTERM, &stopping, NULL);
    sigaction(SIGPIPE, &stopping, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &stopping, NULL);
}

bool run_read(Run *run) {
    return run_read_config(run, job_load_config(run->invocation->pool, run->invocation->operands[0]));
}

bool run_read_config(Run *run, Node *config) {
    Invocation *invocation = run->invocation;
    Job *job = &run->job;
    run->keeps_batch_whole &= !node_get(config, "micro_batch");
    bool ok = job_read(job, invocation, config) &&
              (job->settings.name || refuse("name: expected text, but found nothing"));
    run->keeps_batch_whole &= ok && !node_get(config, "micro_batch")->document->is_argument;
    job->engine.ranks = &invocation->ranks;
    return ranks_agree(&invocation->ranks, ok) && team_start(invocation, job);
}

static bool find_start(Run *run) {
    if (run->uses_folder && !run_folder_find(&run->folder, run->job.config, run->out,
                                             run->resumes_if_possible, &run->start.checkpoint))
        return false;
    run->resumes = run->start.checkpoint.config != NULL;
    if (!run->resumes)
        return start_open(&run->start, &run->job, true);
    run->job.data.inherited = checkpoint_inheritance(&run->start.checkpoint, NULL);
    return checkpoint_read_progress(&run->start.checkpoint, &run->training.progress) &&
           run_folder_check_precision(&run->folder, run->job.config, &run->training.progress);
}

// So that only rank 0 needs the folder and the weights.
static bool share_start(Run *run, Ranks *ranks) {
    Inheritance *inherited = &run->job.data.inherited;
    Pool *pool = run->invocation->pool;
    if (ranks->count == 1)
        return true;
    const char *text = ranks_leads(ranks) ? inheritance_write(pool, inherited) : "";
    text = text ? ranks_broadcast_text(ranks, pool, text) : NULL;
    return text && (ranks_leads(ranks) || inheritance_read(pool, text, inherited)) &&
           ranks_broadcast(ranks, &run->resumes, sizeof run->resumes) &&
           ranks_broadcast(ranks, &run->training.progress, sizeof run->training.progress);
}

static bool choose_model(Run *run, Ranks *ranks) {
    const char *architecture = run->start.checkpoint.architecture;
    if (!job_is_auto(&run->job))
        return true;
    if (!ranks_agree(ranks, !ranks_leads(ranks) || job_choose_model(&run->job, architecture)))
        return false;
    architecture = ranks_broadcast_text(ranks, run->invocation->pool, architecture ? architecture : "");
    return architecture &&
           ranks_agree(ranks, ranks_leads(ranks) || job_choose_model(&run->job, architecture));
}

// A published set's shapes are known, so a mistake in the model need not wait for its download.
static bool check_model_early(const Job *job) {
    Schema schema;
    if (!data_outline(&job->data, &schema))
        return false;
    Blueprint blueprint = job_blueprint(job);
    blueprint.schema = &schema;
    Network network = {0};
    bool ok = !schema.inputs || network_build(&network, &blueprint);
    network_free(&network);
    return ok;
}

static bool check_no_pipe(const Run *run, const DataPlace *place) {
    return ranks_count(run->job.engine.ranks) == 1 || !place->path || !is_pipe(place->path) ||
           refuse("%s is a pipe, which several ranks cannot all read; save it to a file", place->path);
}

static bool open_data(Run *run) {
    Data *data = &run->job.data;
    const Progress *progress = &run->training.progress;
    bool same = true;
    data->inherited.resumes = run->resumes;
    data->follow = (FollowStart){.stop = &stop_signal,
                                 .arrived = (int64_t)progress->follow.arrived,
                                 .latest = (int64_t)progress->follow.latest,
                                 .drawn = (int64_t)progress->step * run->job.settings.batch_size,
                                 .files = data->follow.files};
    bool ok = check_no_pipe(run, &data->settings->train) && check_no_pipe(run, &data->settings->val.place) &&
              check_model_early(&run->job) && device_check_present(&run->job.settings) &&
              data_open_for_training(data) &&
              (!run->resumes || !ranks_leads(run->job.engine.ranks) ||
               data_matches(data, run->start.checkpoint.fingerprint, &same));
    if (ok && !run->resumes)
        note_leakage(&run->job, &run->start.checkpoint);
    if (!ok || same)
        return ok;
    const Source *val = data->sources[SPLIT_VAL];
    return refuse("cannot resume %s: the data in %s%s%s is not the data that it was trained on; to go on "
                  "with other data, start a new run with weights=%s",
                  run->folder.path, data->dataset.train.source->name, val ? " or " : "", val ? val->name : "",
                  run->folder.path);
}

// A machine's first rank goes ahead, so that a download is tried once and its progress is shown. Of a folder
// that grows, all take the files that rank 0 found.
static bool open_data_in_turn(Run *run, Ranks *ranks) {
    FollowStart *start = &run->job.data.follow;
    const bool follows = run->job.data_settings.follow.keep > 0,
               first = follows ? ranks_leads(ranks) : ranks->local_rank == 0;
    if (!ranks_agree(ranks, !first || open_data(run)))
        return false;
    if (follows && !(start->files = ranks_broadcast_text(ranks, run->invocation->pool, start->files)))
        return false;
    return ranks_agree(ranks, first || open_data(run)) && team_check_data(ranks, &run->job.data);
}

static bool open_device(Run *run) {
    Job *job = &run->job;
    return job_allow_tuning(job) && job_build_for_training(job) &&
           training_plan(&job->engine, &job->settings, &job->data.dataset, &run->plan) &&
           job_open_device(job, &run->plan.train, run->resumes ? &run->training.progress : NULL);
}

// A resume keeps the passes that `auto` chose, unless other ranks would share the batch differently anyway.
static bool compile(Run *run) {
    Engine *engine = &run->job.engine;
    const Progress *earlier = &run->training.progress;
    int micro_batch = earlier->ranks == engine->ranks->count && !run->job.settings.micro_batch
                          ? (int)earlier->micro_batch
                          : 0;
    if (!training_compile(engine, &run->plan, !run->keeps_batch_whole, micro_batch))
        return false;
    if (micro_batch && micro_batch != run->plan.train.batching.micro_batch)
        note("the run had passes of up to %d samples, which no longer fit, so its last digits will differ "
             "from an unbroken run's",
             micro_batch);
    return training_check_fits(engine, &run->plan);
}

static bool tune(Run *run) {
    Engine *engine = &run->job.engine;
    const char *earlier =
        run->resumes && ranks_leads(engine->ranks) ? checkpoint_verdicts(&run->start.checkpoint) : NULL;
    if (run->resumes && engine->backend->gpu >= 0 && run->training.progress.gpu >= 0 &&
        engine->tunes == !earlier)
        note("the run was %s, so its last digits will differ from an unbroken run's",
             earlier ? "tuned" : "not tuned");
    return training_tune(engine, &run->plan, earlier);
}

static bool load_weights(Run *run) {
    Engine *engine = &run->job.engine;
    const Safetensors *last = &run->start.checkpoint.stored;
    return run->resumes ? weights_load(engine, last, NULL) && weights_load_state(engine, last) &&
                              carried_load(engine, last)
                        : start_load(&run->start, &run->job);
}

// The first two are the weights, and the rest is what only a resume has loaded.
static bool share_weights(Run *run) {
    static const Storage storages[] = {
        STORAGE_PARAMETERS,         STORAGE_STATISTICS,         STORAGE_FIRST_MOMENT, STORAGE_SECOND_MOMENT,
        STORAGE_AVERAGE_PARAMETERS, STORAGE_AVERAGE_STATISTICS, STORAGE_CARRIED};
    for (int i = 0; i < (run->resumes ? COUNT_OF(storages) : 2); i++)
        if (!engine_share(&run->job.engine, storages[i]))
            return false;
    return true;
}

// The ranks agree after each part, so that a mistake gives one message and no rank is left waiting.
bool run_prepare(Run *run) {
    Ranks *ranks = &run->invocation->ranks;
    bool leads = ranks_leads(ranks);
    if (!ranks_agree(ranks, !leads || find_start(run)) || !share_start(run, ranks) ||
        !choose_model(run, ranks))
        return false;
    if (!open_data_in_turn(run, ranks) || !ranks_agree(ranks, open_device(run)))
        return false;
    if (!team_join_devices(ranks, run->job.engine.backend, run->job.settings.rank_timeout.amount))
        return false;
    if (!ranks_agree(ranks, compile(run)) || !tune(run))
        return false;
    if (!ranks_agree(ranks, engine_allocate(&run->job.engine)) ||
        !ranks_agree(ranks, state_serve(&run->job.engine, !leads || load_weights(run))))
        return false;
    start_close(&run->start);
    return share_weights(run);
}

static bool start_background(Run *run) {
    const Settings *settings = &run->job.settings;
    const Node *asked = settings->report.validate;
    const Split *val = &run->job.data.dataset.val;
    bool is_auto = node_is_word(asked, "auto");
    if (node_is_off(asked) ||
        (is_auto && (run->job.engine.backend->gpu < 0 || !val->count || run->job.engine.shards.mode)))
        return true;
    if (run->job.engine.shards.mode)
        return node_refuse(asked, "needs all the weights on one device, which shard does not keep");
    if (!val->count)
        return node_refuse(asked, "needs validation data, but data.val is 0");
    if (!split_sample(run->invocation->pool, val, settings->report.samples, (uint64_t)settings->seed,
                      &run->background_split))
        return false;
    run->training.background = background_start(&(BackgroundJob){.trained = &run->job.engine,
                                                                 .split = &run->background_split,
                                                                 .settings = settings,
                                                                 .open_device = device_open_for_background});
    if (!run->training.background && is_auto)
        note("there will be no background validation: %s", error_last()->message);
    else if (!run->training.background)
        node_blame(asked);
    return run->training.background || is_auto;
}

// Everything that can refuse the run comes before its folder is touched.
static bool begin_folder(Run *run) {
    run->training.provenance = (Provenance){yaml_write(run->job.config), run->job.data.dataset.fingerprint,
                                            run->job.architecture.record};
    if (!run->training.provenance.config ||
        !checkpoint_check_readable(&run->job.engine, &run->training.provenance) || !start_background(run))
        return false;
    if (run->training.progress.step > (double)run->plan.schedule.length.steps) {
        note("the run is already longer than the %s steps asked for",
             format_count(run->plan.schedule.length.steps).text);
        return true; // its config.yaml goes on describing its weights
    }
    return run_folder_begin(&run->folder, run->job.config, run->training.provenance.config);
}

static bool write_verdict(void *context, FILE *out, const char *caption) {
    Run *run = context;
    Verdict verdict;
    const bool ok = verdict_reach(&verdict, &run->job, run->folder.best, &stop_signal) &&
                    verdict_write(out, &verdict, caption);
    verdict_close(&verdict);
    return ok;
}

// A language model has no samples to show, and a sharded one may not fit on one device.
static Reviewer reviewer_of(Run *run) {
    const bool can_review =
        !schema_predicts_next(&run->job.data.dataset.schema) && !run->job.engine.shards.mode;
    return (Reviewer){can_review ? write_verdict : NULL, run};
}

bool run_train(Run *run, Sink *display) {
    Ranks *ranks = &run->invocation->ranks;
    Training *training = &run->training;
    *training = (Training){.engine = &run->job.engine,
                           .plan = &run->plan,
                           .folder = &run->folder,
                           .progress = training->progress,
                           .stop_after = run->job.stop_after,
                           .signal = &stop_signal,
                           .display = display,
                           .reviewer = reviewer_of(run)};
    // Until training starts there is nothing to save, and these signals may simply end the program.
    catch_signals();
    bool ok = ranks_agree(ranks, !ranks_leads(ranks) || begin_folder(run)) && train(training, &run->outcome);
    run->invocation->exit_status = run->outcome.interrupted_by ? 128 + run->outcome.interrupted_by : 0;
    return ok;
}

// After a lone failure a device may be stuck waiting for the other ranks, so nothing can be closed. The
// process then ends here, because threads that still run point into `run`.
bool run_close(Run *run, bool ok) {
    team_abort_if_alone(run->invocation, ok);
    background_stop(run->training.background);
    start_close(&run->start);
    run_folder_close(&run->folder);
    job_close(&run->job);
    return ok;
}
