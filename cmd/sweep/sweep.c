#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cmd/job.h"
#include "cmd/sweep/advice.h"
#include "cmd/sweep/grid.h"
#include "cmd/sweep/record.h"
#include "cmd/sweep/trial.h"
#include "cmd/team.h"
#include "core/base/json.h"
#include "core/base/path.h"
#include "core/config/yaml.h"
#include "core/report/bar.h"
#include "core/report/means.h"
#include "core/report/ranking.h"
#include "core/report/sweep_report.h"
#include "core/store/run_folder.h"
#include "kernels/mpi/host/launcher.h"

enum { OUT, TRAIN, RESUME, RANDOM };

typedef struct {
    Invocation *invocation;
    Grid grid;
    const char *name, *folder, *monitor;
    SweepPlan plan;
    int planned_by; // the trial whose config the plan has
    FolderClaim claim;
    json_t *trials; // the events so far, those from before a resume included
} Sweep;

// Seeds are to be compared on the same samples, so the split keeps the seed of the config itself. A config
// that cannot be read is left for the trial to report.
static bool keep_one_split(const Sweep *sweep, Invocation *trial) {
    const GridAxis *seeds = grid_axis(&sweep->grid, "seed");
    if (!seeds || !seeds->varies || grid_axis(&sweep->grid, "data.seed"))
        return true;
    Node *config = job_load_config(trial->pool, trial->operands[0]);
    const Node *written = node_get(config, "seed");
    const char *override = pool_format(trial->pool, "data.seed=%s",
                                       written && written->kind == NODE_SCALAR ? written->text : "0");
    Job job = {0};
    if (!override || !job_read(&job, trial, config))
        return error_last()->kind == ERROR_INPUT;
    if (job.data_settings.seed < 0)
        trial->overrides[trial->override_count++] = override;
    return true;
}

static bool set_up_trial(const Sweep *sweep, int number, Pool *pool, Invocation *trial) {
    *trial = *sweep->invocation;
    trial->pool = pool;
    trial->overrides = grid_overrides(pool, &sweep->grid, number);
    return trial->overrides && keep_one_split(sweep, trial);
}

static bool read_job(const Sweep *sweep, int number, Pool *pool, Job *job) {
    Invocation trial;
    *job = (Job){0};
    return set_up_trial(sweep, number, pool, &trial) &&
           job_read(job, &trial, job_load_config(pool, trial.operands[0]));
}

// A value that one trial cannot take is a row, but a mistake that they all share is an error.
static bool find_readable_trial(Sweep *sweep) {
    Error first = {0};
    for (; sweep->planned_by < sweep->grid.trials; sweep->planned_by++) {
        Pool pool = {0};
        const bool ok = read_job(sweep, sweep->planned_by, &pool, &(Job){0});
        pool_free(&pool);
        if (ok)
            return true;
        first = sweep->planned_by == 0 ? *error_last() : first;
    }
    *error_last() = first;
    return false;
}

static bool make_plan(Sweep *sweep) {
    const Invocation *invocation = sweep->invocation;
    Pool *pool = invocation->pool;
    SweepPlan *plan = &sweep->plan;
    Job job;
    if (!find_readable_trial(sweep) || !read_job(sweep, sweep->planned_by, pool, &job))
        return false;
    sweep->monitor = job.settings.monitor->text;
    sweep->name = pool_format(pool, "%s-sweep", job.settings.name ? job.settings.name : "run");
    *plan = (SweepPlan){.config = job.config,
                        .config_text = yaml_write(job.config),
                        .planned = json_array(),
                        .command = {.directory = path_resolve(pool, NULL, "."),
                                    .config = invocation->operands[0],
                                    .overrides = invocation->overrides,
                                    .override_count = invocation->override_count,
                                    .random = invocation->flags[RANDOM],
                                    .trains = invocation->flags[TRAIN]}};
    for (int number = 0; plan->planned && number < sweep->grid.trials; number++)
        plan->planned = json_with_item(plan->planned, grid_settings(pool, &sweep->grid, number));
    return sweep->name && plan->command.directory && plan->config_text &&
           (plan->planned || fail("out of memory"));
}

// Each trial reads the config anew, and trials of two configs cannot be compared.
static bool check_config_unchanged(const Sweep *sweep) {
    Pool pool = {0};
    Job job;
    const bool ok = read_job(sweep, sweep->planned_by, &pool, &job) &&
                    run_configs_match(job.config, sweep->plan.config, "the sweep");
    pool_free(&pool);
    if (!ok && error_last()->kind == ERROR_INPUT) {
        error_prepend("the config was changed during the sweep: ");
        error_append(". With the config as it was, --resume goes on");
    }
    return ok;
}

// The newest that is the same sweep. `sweep->folder` stays NULL where there is none.
static bool find_same_sweep(Sweep *sweep) {
    long number = INT_MAX;
    while ((number = run_folder_highest(sweep->name, number)) > 0) {
        const char *folder = run_folder_numbered(sweep->invocation->pool, sweep->name, number);
        json_t *trials = folder ? sweep_record_read(folder, &sweep->plan) : NULL;
        sweep->folder = trials ? folder : NULL;
        json_decref(trials);
        if (sweep->folder || error_last()->kind == ERROR_SYSTEM)
            return sweep->folder != NULL;
    }
    return number == 0;
}

static bool refuse_resume(const Sweep *sweep) {
    error_prepend("cannot resume the sweep in %s: ", sweep->folder);
    error_advise("; for a new sweep, choose another --out");
    return false;
}

// `trainer sweep FOLDER --resume` stands for the command that began the sweep there.
static bool recall_command(Sweep *sweep) {
    Invocation *invocation = sweep->invocation;
    SweepCommand command;
    sweep->folder = invocation->operands[0];
    if (!path_is_folder(sweep->folder) || !sweep_has_begun(sweep->folder))
        return true;
    if (!invocation->flags[RESUME] || invocation->flags[OUT] || invocation->override_count)
        return refuse("%s holds a sweep; to go on with it, give only the folder and --resume", sweep->folder);
    if (!sweep_record_command(invocation->pool, sweep->folder, &command)) {
        error_prepend("cannot resume the sweep in %s: ", sweep->folder);
        return false;
    }
    const bool began_elsewhere = path_is_folder(command.directory) && !path_is_same(command.directory, ".");
    invocation->flags[OUT] =
        began_elsewhere ? path_resolve(invocation->pool, NULL, sweep->folder) : sweep->folder;
    if (!invocation->flags[OUT])
        return false;
    if (began_elsewhere && chdir(command.directory) != 0)
        return fail("cannot go to %s, where the sweep was started: %s", command.directory, strerror(errno));
    invocation->operands[0] = command.config;
    invocation->overrides = command.overrides;
    invocation->override_count = command.override_count;
    invocation->flags[TRAIN] = command.trains ? "" : invocation->flags[TRAIN];
    invocation->flags[RANDOM] = invocation->flags[RANDOM] ? invocation->flags[RANDOM] : command.random;
    return true;
}

static bool open_folder(Sweep *sweep) {
    const bool resumes = sweep->invocation->flags[RESUME];
    sweep->folder = sweep->invocation->flags[OUT];
    if (!sweep->folder && resumes && !find_same_sweep(sweep))
        return false;
    if (!sweep->folder)
        sweep->folder = run_folder_create_numbered(sweep->invocation->pool, sweep->name);
    if (!sweep->folder || !folder_create(sweep->folder) || !folder_claim(&sweep->claim, sweep->folder))
        return false;
    if (!sweep_has_begun(sweep->folder)) {
        sweep->trials = json_array();
        return sweep_record_write(sweep->folder, &sweep->plan, sweep->trials);
    }
    if (!resumes)
        return refuse("%s already holds a sweep; add --resume to go on with it, or choose another --out",
                      sweep->folder);
    sweep->trials = sweep_record_read(sweep->folder, &sweep->plan);
    return sweep->trials || refuse_resume(sweep);
}

static bool has_status(const json_t *trial, const char *status) {
    return strcmp(json_text_at(trial, "status"), status) == 0;
}

// Any other failure may be the machine's, so a resume tries it again.
static bool is_settled(const json_t *trial) {
    return has_status(trial, "ok") || strcmp(json_text_at(trial, "reason"), "diverged") == 0;
}

static bool show_trial(const Sweep *sweep, int number) {
    json_t *trial = json_array_get(sweep->trials, (size_t)number);
    if (sweep->invocation->json)
        return command_report(sweep->invocation, (Event){.fields = json_incref(trial)}, NULL);
    sweep_print_row(stdout, sweep->plan.planned, trial, number == 0, sweep->plan.command.trains);
    fflush(stdout);
    return true;
}

static bool has_checkpoint(const Sweep *sweep, int number) {
    return sweep->plan.command.trains &&
           (folder_has(sweep->folder, format_short("trial-%d/" RUN_LAST, number + 1).text) ||
            folder_has(sweep->folder, format_short("trial-%d/fold-1/" RUN_LAST, number + 1).text));
}

// A run that is refused as it resumes says nothing of its settings, so that is an error and not a row.
static bool check_resumed(const json_t *trial) {
    return !has_status(trial, "failed") || json_integer_at(trial, "exit_status") != ERROR_INPUT ||
           json_object_get(trial, "metrics") || refuse("%s", json_text_at(trial, "message"));
}

// Its `trial` event, or NULL.
static json_t *run_trial(const Sweep *sweep, int number) {
    if (!check_config_unchanged(sweep) || !folder_claim_check(&sweep->claim))
        return NULL;
    Pool pool = {0};
    Invocation trial;
    Event event = event_new("trial");
    const bool resumes = has_checkpoint(sweep, number);
    const char *label = pool_format(&pool, "trial %d/%d", number + 1, sweep->grid.trials),
               *folder = pool_format(&pool, "%s/trial-%d", sweep->folder, number + 1);
    event_value(&event, "settings", json_incref(json_array_get(sweep->plan.planned, (size_t)number)));
    for (const char *const *key = (const char *const[]){"status", "samples_per_s", "memory_bytes", NULL};
         *key; key++)
        event_value(&event, *key, json_null());
    bool ok = label && folder && set_up_trial(sweep, number, &pool, &trial);
    if (ok)
        bar_draw(label, 0, "");
    ok = ok && sweep_run_trial(&trial, sweep->plan.command.trains ? folder : NULL, label, &event) &&
         (!event.broken || fail("out of memory")) && (!resumes || check_resumed(event.fields));
    bar_clear();
    pool_free(&pool);
    if (!ok)
        json_decref(event.fields);
    return ok ? event.fields : NULL;
}

// A finished run has nothing left to do, but its resume compares the data with that which it was trained on.
static bool check_data_unchanged(const Sweep *sweep) {
    for (int number = 0; number < (int)json_array_size(sweep->trials); number++)
        if (has_status(json_array_get(sweep->trials, (size_t)number), "ok") &&
            has_checkpoint(sweep, number)) {
            json_t *trial = run_trial(sweep, number);
            const bool ok = trial != NULL;
            json_decref(trial);
            return ok;
        }
    return true;
}

// The caller frees `results->means`, also after a failure.
static bool gather_results(const Sweep *sweep, Pool *pool, SweepResults *results) {
    *results = (SweepResults){.folder = sweep->folder, .name = sweep->name, .trials = sweep->trials};
    if (grid_has_seeds(&sweep->grid) && !(results->means = means_over_seeds(sweep->trials)))
        return false;
    return ranking_measure(pool, sweep->trials, sweep->monitor, sweeps_any(sweep->trials, "loss outputs"),
                           &results->score);
}

static bool write_files(const Sweep *sweep, const SweepResults *results) {
    return folder_claim_check(&sweep->claim) &&
           sweep_record_write(sweep->folder, &sweep->plan, sweep->trials) && sweep_write(results);
}

static bool write_so_far(const Sweep *sweep) {
    Pool pool = {0};
    SweepResults results;
    const bool ok = gather_results(sweep, &pool, &results) && write_files(sweep, &results);
    json_decref(results.means);
    pool_free(&pool);
    return ok;
}

// The files are written after each trial, so that a sweep which is cut short leaves what it has.
static bool settle_trial(Sweep *sweep, int number) {
    const json_t *earlier = json_array_get(sweep->trials, (size_t)number);
    if (is_settled(earlier))
        return show_trial(sweep, number);
    json_t *trial = run_trial(sweep, number);
    if (!trial)
        return false;
    if (trial_was_stopped(trial) || (sweep_signal() && !is_settled(trial))) {
        json_decref(trial);
        return true;
    }
    const int status = earlier ? json_array_set_new(sweep->trials, (size_t)number, trial)
                               : json_array_append_new(sweep->trials, trial);
    return (status == 0 || fail("out of memory")) && show_trial(sweep, number) && write_so_far(sweep);
}

static void show_conclusion(Sink *sink, const json_t *fields) {
    if (json_array_size(json_object_get(fields, "means")))
        sweep_print_means(sink, json_object_get(fields, "means"), json_text_at(fields, "monitor"));
    if (json_integer_at(fields, "trials")) {
        fputs("\nsweep.csv and sweep.html are in ", sink->stream);
        print_plain(sink->stream, json_text_at(fields, "out"));
        fputc('\n', sink->stream);
    }
    print_plain(sink->stream, json_text_at(fields, "advice"));
    fputc('\n', sink->stream);
}

// Some mistakes, such as a missing file, only show once a trial opens its data or builds its model.
static bool check_any_accepted(const json_t *trials) {
    const char *message = json_text_at(json_array_get(trials, 0), "message");
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        if (!has_status(trial, "failed") || json_integer_at(trial, "exit_status") != ERROR_INPUT ||
            strcmp(json_text_at(trial, "message"), message) != 0)
            return true;
    }
    return refuse("every trial was refused: %s", message);
}

// The best setting may be among those that have no result, so the advice says how many they are.
static bool advise(const Sweep *sweep, const SweepResults *results, Advice *advice) {
    Pool *pool = sweep->invocation->pool;
    const int ended = (int)json_array_size(sweep->trials), all = sweep->grid.trials;
    *advice = (Advice){.text = ""};
    if (ended && !sweep_advise(pool, results, advice))
        return false;
    int failures = 0;
    for (int number = 0; number < ended; number++) {
        const json_t *trial = json_array_get(sweep->trials, (size_t)number);
        failures += has_status(trial, "failed") && !is_settled(trial);
    }
    if (advice->best && failures)
        advice->text = pool_format(pool, "%s; but %d of the %d trials failed", advice->text, failures, all);
    if (advice->text && ended < all)
        advice->text =
            pool_format(pool, "%s%s%d of the %d trials ended; to go on, run the same command with --resume",
                        advice->text, ended ? "; only " : "", ended, all);
    return advice->text != NULL;
}

static bool conclude(const Sweep *sweep, SweepResults *results) {
    const int ended = (int)json_array_size(sweep->trials);
    Advice advice;
    if (!gather_results(sweep, sweep->invocation->pool, results) || !advise(sweep, results, &advice))
        return false;
    results->advice = advice.text;
    if (ended && !write_files(sweep, results))
        return false;
    Event event = event_new("sweep");
    event_value(&event, "best_settings",
                advice.best ? json_incref(json_object_get(advice.best, "settings")) : json_null());
    event_text(&event, "advice", advice.text);
    if (*results->score.key.text)
        event_text(&event, "monitor", results->score.key.text);
    if (results->means) {
        event_value(&event, "means", json_incref(results->means));
        event_flag(&event, "within_spread", advice.is_within_spread);
    }
    event_text(&event, "out", sweep->folder);
    event_integer(&event, "trials", ended);
    event_text(&event, "reason",
               !sweep_signal()             ? "completed"
               : sweep_signal() == SIGUSR1 ? "paused"
                                           : "interrupted");
    return command_report(sweep->invocation, event, show_conclusion);
}

static bool run_sweep(Invocation *invocation) {
    if (launched_with_others())
        return refuse("sweep starts its own processes, so run it without mpirun or srun; "
                      "device=[cuda:0,cuda:1] tries several GPUs") ||
               team_refuse(invocation);
    sweep_catch_pause();
    Sweep sweep = {.invocation = invocation};
    SweepResults results = {0};
    bool ok = recall_command(&sweep) && grid_read(invocation, invocation->flags[RANDOM], &sweep.grid) &&
              make_plan(&sweep) && open_folder(&sweep) && check_data_unchanged(&sweep);
    for (int number = 0; ok && number < sweep.grid.trials && !sweep_signal(); number++)
        ok = settle_trial(&sweep, number);
    const int signal_number = sweep_signal();
    invocation->exit_status = signal_number && signal_number != SIGUSR1 ? 128 + signal_number : 0;
    ok = ok && conclude(&sweep, &results) && (signal_number || check_any_accepted(sweep.trials));
    json_decref(results.means);
    json_decref(sweep.plan.planned);
    json_decref(sweep.trials);
    folder_release(&sweep.claim);
    return ok;
}

const Command sweep_command = {
    .name = "sweep",
    .operands = "CONFIG KEY=V1,V2...",
    .summary = "compare settings by speed, memory and, with --train, score",
    .fewest_operands = 1,
    .most_operands = 1,
    .flags = {[OUT] = {"--out", "DIR",
                       "for sweep.csv, sweep.html and the runs; runs/NAME-sweep-1, ... by default"},
              [TRAIN] = {"--train", NULL, "train each trial to its end, in place of a short timing"},
              [RESUME] = {"--resume", NULL, "keep the rows that the folder has, and go on with the rest"},
              [RANDOM] = {"--random", "N",
                          "draw N settings from the lists, and from ranges such as 1e-4..1e-1"}},
    .details = "Tries every combination of the values, each in a process of its own, as in\n"
               "  trainer sweep quickstart batch_size=32,256,2048 device=cpu,cuda\n"
               "A batch that does not fit is a row that says so, unless micro_batch=auto lets it be split.\n"
               "With seed=1,2,3 each setting gets a mean and a spread, on one split. To search at random:\n"
               "  trainer sweep quickstart optimizer.lr=1e-4..1e-1 batch_size=16..256 --random 20 --train\n"
               "Ctrl-C, SIGTERM and SIGUSR1 save the trial in hand and stop; 'trainer sweep FOLDER --resume' "
               "goes on.",
    .run = run_sweep,
};
