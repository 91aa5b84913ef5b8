#include "cmd/sweep/trial.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/folds.h"
#include "cmd/team.h"
#include "core/base/json.h"
#include "core/base/lines.h"
#include "core/base/path.h"
#include "core/engine/trial.h"
#include "core/report/bar.h"
#include "core/report/metrics_csv.h"
#include "core/report/trial_text.h"

// Keeps of a run's events what its row needs: the validation of its best checkpoint, and its pace.
typedef struct {
    Sink sink;
    Event *result;
    const char *label;
    double samples, seconds, step, batch_size, train_samples;
    Error failure; // to read the rows from before a resume
} Summary;

// By now the log is cut back to the checkpoint, and the best validation may lie in it.
static void replay_log(Summary *summary, const char *folder) {
    Pool pool = {0};
    const char *log = path_join(&pool, folder, RUN_METRICS);
    if (!log || !metrics_csv_replay(log, &summary->sink))
        summary->failure = *error_last();
    pool_free(&pool);
}

static void summarise_start(Summary *summary, const json_t *fields) {
    for (const char *const *key =
             (const char *const[]){"metrics", "device", "memory_bytes", "micro_batch", NULL};
         *key; key++)
        trial_copy_field(summary->result, fields, *key);
    summary->step = 0;
    summary->batch_size = json_real_at(fields, "batch_size");
    summary->train_samples = json_real_at(fields, "train_samples");
    if (json_integer_at(fields, "step") > 0)
        replay_log(summary, json_text_at(fields, "out"));
}

// With folds, the last `done` is the whole run's, and its pooled scores replace those of the last fold.
static void summarise_done(Summary *summary, const json_t *fields) {
    const char *name = NULL;
    json_t *score = NULL;
    for (const char *const *key = (const char *const[]){"seconds", "reason", "out", NULL}; *key; key++)
        trial_copy_field(summary->result, fields, *key);
    json_object_foreach(json_object_get(fields, "out_of_fold"), name, score) {
        char key[sizeof(ShortText) + sizeof "val_"];
        snprintf(key, sizeof key, "val_%s", name);
        event_value(summary->result, key, json_incref(score));
    }
}

static void summarise(Sink *sink, const json_t *fields) {
    Summary *summary = (Summary *)sink;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)fields, key, value) {
        if (starts_with(key, "val_") && json_flag_at(fields, "best"))
            trial_copy_field(summary->result, fields, key);
    }
    if (event_is(fields, "start"))
        summarise_start(summary, fields);
    if (event_is(fields, "epoch")) {
        double samples = (json_real_at(fields, "step") - summary->step) * summary->batch_size;
        summary->samples += samples;
        summary->seconds += samples / json_real_at(fields, "samples_per_s");
        summary->step = json_real_at(fields, "step");
        trial_copy_field(summary->result, fields, "train_loss");
    }
    if (event_is(fields, "done"))
        summarise_done(summary, fields);
}

static void show_progress(Sink *sink, const Tick *tick) {
    bar_draw(((Summary *)sink)->label, (double)tick->step / (double)tick->steps, "");
}

static void add_pace(Event *result, double rate, double train_samples) {
    event_real(result, "samples_per_s", rate);
    event_real(result, "epoch_seconds", train_samples / rate);
}

static bool time_briefly(Run *run, Event *result) {
    const double timing_seconds = 0.5;
    double rate = 0;
    if (!run_prepare(run) || !trial_rate(&run->job.engine, &run->plan.train, timing_seconds, &rate))
        return false;
    add_pace(result, rate, (double)run->plan.train.batching.samples);
    return true;
}

static bool train_whole(Run *run, const char *label, Event *result) {
    Summary summary = {.sink = {.show = summarise, .tick = show_progress, .stream = stdout},
                       .result = result,
                       .label = label};
    if (!(run_has_folds(run) ? folds_train(run, &summary.sink)
                             : run_prepare(run) && run_train(run, &summary.sink)))
        return false;
    if (summary.failure.kind)
        return *error_last() = summary.failure, false;
    add_pace(result, summary.samples / summary.seconds, summary.train_samples);
    return true;
}

static void describe(const Run *run, bool ok, Event *result) {
    const Engine *engine = &run->job.engine;
    bool lacks_memory = engine->out_of_memory || strstr(error_last()->message, "out of memory: ");
    event_text(result, "status", ok ? "ok" : lacks_memory ? "out_of_memory" : "failed");
    if (engine->pass_count) {
        event_text(result, "device", engine->backend->name);
        event_integer(result, "memory_bytes", engine_bytes(engine));
        event_integer(result, "micro_batch", batching_micro_batch(&run->plan.train.batching));
    }
    if (!ok) {
        event_text(result, "message", error_last()->message);
        event_integer(result, "exit_status", error_last()->kind);
    }
}

static _Noreturn void be_trial(Invocation trial, const char *folder, const char *label, int descriptor) {
    Run run = {.invocation = &trial,
               .out = folder,
               .uses_folder = folder != NULL,
               .resumes_if_possible = true,
               .keeps_batch_whole = true};
    Event result = event_part();
    bool ok = run_read(&run) && (folder ? train_whole(&run, label, &result) : time_briefly(&run, &result));
    describe(&run, ok, &result);
    char *line = ranks_leads(&trial.ranks) && !result.broken ? json_print(result.fields, 0) : NULL;
    if (line)
        dprintf(descriptor, "%s\n", line);
    free(line);
    json_decref(result.fields);
    trial.hides_errors = ranks_leads(&trial.ranks); // its row says it
    run_close(&run, ok);
    _exit(team_finish(&trial, ok));
}

static volatile sig_atomic_t running_child, caught_signal;

static void pass_on(int signal_number) {
    caught_signal = signal_number;
    if (running_child)
        kill(running_child, signal_number);
}

static void set_handler(int signal_number, void (*handler)(int)) {
    sigaction(signal_number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

void sweep_catch_pause(void) {
    set_handler(SIGUSR1, pass_on);
}

int sweep_signal(void) {
    return caught_signal;
}

static void explain_silence(int status, Event *event) {
    char text[200];
    if (WIFSIGNALED(status))
        snprintf(text, sizeof text, "the trial was killed (%s)%s", strsignal(WTERMSIG(status)),
                 WTERMSIG(status) == SIGKILL ? ", perhaps for want of memory" : "");
    else
        snprintf(text, sizeof text, "the trial ended with status %d", WEXITSTATUS(status));
    event_text(event, "status", "failed");
    event_text(event, "message", text);
}

// Signals wait until each side has its own handlers, or the child could swallow one that is meant to stop it.
static pid_t fork_trial(void) {
    sigset_t stops, before;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGUSR1);
    fflush(NULL);
    sigprocmask(SIG_BLOCK, &stops, &before);
    pid_t child = fork();
    if (child < 0)
        fail("cannot start a trial: %s", strerror(errno));
    running_child = child > 0 ? child : 0;
    set_handler(SIGINT, child == 0 ? SIG_DFL : pass_on);
    set_handler(SIGTERM, child == 0 ? SIG_DFL : pass_on);
    if (child == 0)
        run_catch_pause();
    else if (caught_signal) // between two trials
        pass_on(caught_signal);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return child;
}

bool trial_was_stopped(const json_t *trial) {
    return reason_is_resumable(json_text_at(trial, "reason"));
}

bool sweep_run_trial(const Invocation *trial, const char *folder, const char *label, Event *event) {
    int ends[2], status = 0;
    if (pipe(ends) != 0)
        return fail("cannot start a trial: %s", strerror(errno));
    pid_t child = fork_trial();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        close(ends[0]);
        be_trial(*trial, folder, label, ends[1]);
    }
    bool ok = child > 0;
    close(ends[1]);
    Lines lines = {.name = "a trial's result", .descriptor = ends[0]};
    json_t *result =
        ok && lines_next(&lines) == LINE_READ ? json_parse(lines.line, strlen(lines.line), 0) : NULL;
    lines_free(&lines);
    close(ends[0]);
    if (ok)
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    running_child = 0;
    if (result)
        event->broken |= json_object_update(event->fields, result) != 0;
    else
        explain_silence(status, event);
    json_decref(result);
    // A signal that reached only the trial leaves it half trained, so it stops the sweep too.
    if (!caught_signal && trial_was_stopped(event->fields))
        caught_signal = WIFEXITED(status) && WEXITSTATUS(status) > 128 ? WEXITSTATUS(status) - 128 : SIGUSR1;
    return ok;
}
