#include <signal.h>

#include "cmd/job.h"
#include "core/base/notice.h"
#include "core/config/yaml.h"
#include "core/report/run_table.h"
#include "core/train/loop.h"
#include "datasets/published.h"

enum { OUT, RESUME, STOP_AFTER };

static atomic_int stop_request, stop_signal;

static void request_stop(int signal_number) {
    int none = 0;
    if (atomic_compare_exchange_strong(&stop_signal, &none, signal_number))
        stop_request = signal_number == SIGUSR1 ? STOP_PAUSED : STOP_INTERRUPTED;
}

// A closed terminal or pipe stops the run with a checkpoint too, unless nohup asked it to go on.
static void catch_signals(void) {
    struct sigaction action = {.sa_handler = request_stop, .sa_flags = SA_RESTART}, hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGPIPE, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
}

typedef struct {
    Job job;
    RunFolder folder;
    Checkpoint start; // `last` for a resume, or the config's `weights`
    bool resumes;
    TrainingPlan plan;
    Training training;
} Run;

static bool find_start(Run *run, const Invocation *invocation) {
    const char *weights = run->job.settings.weights.from;
    if (!run_folder_find(&run->folder, run->job.config, invocation->flags[OUT], invocation->flags[RESUME],
                         &run->start))
        return false;
    run->resumes = run->start.config != NULL;
    if (run->resumes)
        return checkpoint_read_progress(&run->start, &run->training.progress);
    return !weights || checkpoint_open(invocation->pool, &run->start, weights, true);
}

// A published set's shapes are known, so a mistake in the model need not wait for its download.
static bool check_model_early(const Job *job) {
    const Published *set = job->data_settings.type->published;
    if (!set || job->data_settings.train.path)
        return true;
    Dataset described = {.preprocessing = {set->shape, job->data.regression ? (Classes){0} : set->classes,
                                           .targets.count = job->data.regression}};
    Engine engine = {&job->settings, &described};
    bool ok = engine_build(&engine);
    engine_free(&engine);
    return ok;
}

static bool open_data(Run *run) {
    Data *data = &run->job.data;
    data->inherited =
        checkpoint_inheritance(&run->start, run->resumes ? NULL : run->job.settings.weights.skip);
    bool ok = check_model_early(&run->job) && data_open_for_training(data);
    if (!ok || !run->resumes || data->dataset.fingerprint == run->start.fingerprint)
        return ok;
    const Source *val = data->sources[SPLIT_VAL];
    return refuse("cannot resume %s: the data in %s%s%s is not the data that it was trained on; to go on "
                  "with other data, "
                  "start a new run with weights=%s",
                  run->folder.path, data->dataset.train.source->name, val ? " or " : "", val ? val->name : "",
                  run->folder.path);
}

static bool set_weights(Run *run) {
    Engine *engine = &run->job.engine;
    const WeightsSettings *weights = &run->job.settings.weights;
    if (run->resumes)
        return weights_load(engine, &run->start.stored, NULL) &&
               weights_load_state(engine, &run->start.stored);
    if ((!weights->from || weights->skip) && !weights_initialise(engine))
        return false;
    return !weights->from || weights_load(engine, &run->start.stored, weights->skip);
}

// Everything that can refuse the run comes before its folder is touched.
static bool prepare(Run *run, const Invocation *invocation) {
    Job *job = &run->job;
    if (invocation->flags[STOP_AFTER] &&
        !span_parse(invocation->flags[STOP_AFTER], &run->training.stop_after)) {
        error_prepend("--stop-after: ");
        return false;
    }
    if (!job_read(job, invocation, job_load_config(invocation->pool, invocation->operands[0])))
        return false;
    if (!job->settings.name)
        return refuse("name: expected text, but found nothing");
    if (!find_start(run, invocation) || !open_data(run) || !job_build(job) ||
        !training_plan(&job->engine, &run->plan) ||
        !job_open_device(job, &run->plan.train, run->resumes ? &run->training.progress : NULL) ||
        !training_compile(&job->engine, &run->plan) || !engine_allocate(&job->engine) || !set_weights(run))
        return false;
    checkpoint_close(&run->start);
    if (run->training.progress.step > (double)run->plan.schedule.length.steps) {
        note("the run is already longer than the %s steps asked for",
             format_count(run->plan.schedule.length.steps).text);
        return true; // its config.yaml goes on describing its weights
    }
    run->training.config_text = yaml_write(job->config);
    return run->training.config_text &&
           run_folder_begin(&run->folder, job->config, run->training.config_text);
}

static bool run_training(Invocation *invocation) {
    RunTable table = run_table(stdout);
    Sink json = json_sink(stdout);
    Run run = {.training = {&run.job.engine, &run.plan, &run.folder, .stop_request = &stop_request,
                            .display = invocation->json ? &json : &table.sink}};
    Stop reason = STOP_NONE;
    // Until training starts there is nothing to save, and the other signals may simply end the program.
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = request_stop, .sa_flags = SA_RESTART}, NULL);
    bool ok = prepare(&run, invocation);
    catch_signals();
    ok = ok && train(&run.training, &reason);
    invocation->exit_status = reason == STOP_INTERRUPTED ? 128 + stop_signal : 0;
    checkpoint_close(&run.start);
    run_folder_close(&run.folder);
    job_close(&run.job);
    return ok;
}

const Command run_command = {
    .name = "run",
    .operands = "CONFIG",
    .summary = "train a model",
    .fewest_operands = 1,
    .most_operands = 1,
    .flags = {[OUT] = {"--out", "DIR", "the run's folder; runs/NAME-1, runs/NAME-2, ... by default"},
              [RESUME] = {"--resume", NULL, "go on from the folder's last checkpoint, if it has one"},
              [STOP_AFTER] = {"--stop-after", "SPAN", "pause after 10s, 5m, 2h, 100 steps, 5 epochs or 10%"}},
    .details = "Trains the model in CONFIG, which is a YAML file or the name of a shipped config.\n"
               "Ctrl-C, SIGTERM and SIGUSR1 save a checkpoint and stop.",
    .lists_keys = true,
    .run = run_training,
};
