#include "cmd/sweep/trial.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/run_setup.h"
#include "cmd/team.h"
#include "core/base/json.h"
#include "core/base/lines.h"
#include "core/engine/trial.h"
#include "core/report/bar.h"
#include "core/report/metrics_csv.h"
#include "core/report/trial_text.h"

// Keeps of a run's events what its row needs: the validation of its best checkpoint, and its pace.
typedef struct {
    Sink sink;
    Event *result;
    const char *label;
    const RunFolder *folder;
    double samples, seconds, step, batch_size;
    Error failure; // to read the rows from before a resume
} Summary;

static void summarise(Sink *sink, const json_t *fields) {
    Summary *summary = (Summary *)sink;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)fields, key,
                        value) if (starts_with(key, "val_") && json_is_true(json_object_get(fields, "best")))
        trial_copy_field(summary->result, fields, key);
    if (event_is(fields, "start"))
        trial_copy_field(summary->result, fields, "metrics");
    // By now the log is cut back to the checkpoint, and the best validation may lie in it.
    if (event_is(fields, "start") && field_integer(fields, "step") > 0 &&
        !metrics_csv_replay(summary->folder->metrics, sink))
        summary->failure = *error_last();
    if (event_is(fields, "epoch")) {
        double samples = (field_real(fields, "step") - summary->step) * summary->batch_size;
        summary->samples += samples;
        summary->seconds += samples / field_real(fields, "samples_per_s");
        summary->step = field_real(fields, "step");
        trial_copy_field(summary->result, fields, "train_loss");
    }
    for (const char *const *kept = (const char *const[]){"seconds", "reason", "out", NULL};
         event_is(fields, "done") && *kept; kept++)
        trial_copy_field(summary->result, fields, *kept);
}

static void show_progress(Sink *sink, const Tick *tick) {
    bar_draw(((Summary *)sink)->label, (double)tick->step / (double)tick->steps, "");
}

static bool measure(Run *run, const char *label, Event *result) {
    const double timing_seconds = 0.5;
    const Batching *batching = &run->plan.train.batching;
    Summary summary = {.sink = {.show = summarise, .tick = show_progress, .stream = stdout},
                       .result = result,
                       .label = label,
                       .folder = &run->folder,
                       .batch_size = batching->batch_size};
    double rate = 0;
    if (!(run->uses_folder ? run_train(run, &summary.sink)
                           : trial_rate(&run->job.engine, &run->plan.train, timing_seconds, &rate)))
        return false;
    if (summary.failure.kind)
        return *error_last() = summary.failure, false;
    rate = run->uses_folder ? summary.samples / summary.seconds : rate;
    event_real(result, "samples_per_s", rate);
    event_real(result, "epoch_seconds", (double)batching->samples / rate);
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
    Event result = {json_object()};
    bool ok = run_read(&run) && run_prepare(&run) && measure(&run, label, &result);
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
    const char *reason = field_text(trial, "reason");
    return strcmp(reason, "paused") == 0 || strcmp(reason, "interrupted") == 0;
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
