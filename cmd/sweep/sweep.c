#include <string.h>
#include <unistd.h>

#include "cmd/job.h"
#include "cmd/sweep/advice.h"
#include "cmd/sweep/grid.h"
#include "cmd/sweep/trial.h"
#include "cmd/team.h"
#include "core/base/json.h"
#include "core/base/path.h"
#include "core/report/bar.h"
#include "core/report/sweep_report.h"
#include "core/store/run_folder.h"
#include "kernels/mpi/host/launcher.h"

enum { OUT, TRAIN };

typedef struct {
    Invocation *invocation;
    Grid grid;
    const char *name, *folder, *monitor;
    int lock;
    json_t *planned, *trials; // every trial's settings, and the events so far
} Sweep;

static bool set_up_trial(const Sweep *sweep, int number, Pool *pool, Invocation *trial) {
    *trial = *sweep->invocation;
    trial->pool = pool;
    trial->overrides = grid_overrides(pool, &sweep->grid, number);
    return trial->overrides != NULL;
}

// A value that one trial cannot take is a row, but a mistake that they all share is an error.
static bool read_config(Sweep *sweep) {
    Error first = {0};
    for (int number = 0; number < sweep->grid.trials && !sweep->name; number++) {
        Pool pool = {0};
        Invocation trial;
        Job job = {0};
        if (set_up_trial(sweep, number, &pool, &trial) &&
            job_read(&job, &trial, job_load_config(&pool, trial.operands[0]))) {
            sweep->monitor = pool_format(sweep->invocation->pool, "%s", job.settings.monitor->text);
            sweep->name = !sweep->monitor ? NULL
                                          : pool_format(sweep->invocation->pool, "%s-sweep",
                                                        job.settings.name ? job.settings.name : "run");
        }
        first = number == 0 ? *error_last() : first;
        pool_free(&pool);
    }
    if (!sweep->name)
        *error_last() = first;
    return sweep->name != NULL;
}

static bool open_folder(Sweep *sweep) {
    Pool *pool = sweep->invocation->pool;
    const char *given = sweep->invocation->flags[OUT];
    sweep->folder = given ? given : run_folder_create_numbered(pool, sweep->name);
    const char *table = sweep->folder ? pool_format(pool, "%s/sweep.csv", sweep->folder) : NULL;
    return table && folder_create(sweep->folder) && folder_lock(sweep->folder, false, &sweep->lock) &&
           (!path_exists(table) || refuse("%s already holds a sweep; choose another --out", sweep->folder));
}

static bool show_trial(Sweep *sweep, Event event) {
    if (!event.broken && json_array_append(sweep->trials, event.fields) != 0)
        event.broken = true;
    if (sweep->invocation->json || event.broken)
        return command_report(sweep->invocation, event, NULL);
    sweep_print_row(stdout, sweep->planned, event.fields, json_array_size(sweep->trials) == 1,
                    sweep->invocation->flags[TRAIN]);
    fflush(stdout);
    json_decref(event.fields);
    return true;
}

// The files are written after each trial, so that a sweep which is cut short leaves what it has.
static bool run_trial(Sweep *sweep, int number) {
    Pool pool = {0};
    Invocation trial;
    Event event = event_new("trial");
    int signal_number = 0;
    const char *label = pool_format(&pool, "trial %d/%d", number + 1, sweep->grid.trials),
               *folder = pool_format(&pool, "%s/trial-%d", sweep->folder, number + 1);
    event_value(&event, "settings", json_incref(json_array_get(sweep->planned, (size_t)number)));
    for (const char *const *key = (const char *const[]){"status", "samples_per_s", "memory_bytes", NULL};
         *key; key++)
        event_value(&event, *key, json_null());
    bool ok = label && folder && set_up_trial(sweep, number, &pool, &trial);
    if (ok)
        bar_draw(label, 0, "");
    ok = ok && sweep_run_trial(&trial, sweep->invocation->flags[TRAIN] ? folder : NULL, label, &event,
                               &signal_number);
    bar_clear();
    pool_free(&pool);
    sweep->invocation->exit_status = signal_number ? 128 + signal_number : 0;
    if (ok && !signal_number)
        return show_trial(sweep, event) && sweep_write(sweep->folder, sweep->name, sweep->trials, NULL);
    json_decref(event.fields);
    return ok;
}

static void show_conclusion(Sink *sink, const json_t *fields) {
    fputs("\nsweep.csv and sweep.html are in ", sink->stream);
    print_plain(sink->stream, field_text(fields, "out"));
    fputc('\n', sink->stream);
    print_plain(sink->stream, field_text(fields, "advice"));
    fputc('\n', sink->stream);
}

// Some mistakes, such as a missing file, only show once a trial opens its data or builds its model.
static bool check_any_accepted(const json_t *trials) {
    const char *message = field_text(json_array_get(trials, 0), "message");
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        if (strcmp(field_text(trial, "status"), "failed") != 0 ||
            field_integer(trial, "exit_status") != ERROR_INPUT ||
            strcmp(field_text(trial, "message"), message) != 0)
            return true;
    }
    return refuse("every trial was refused: %s", message);
}

static bool conclude(const Sweep *sweep) {
    const json_t *best = NULL;
    const char *advice = sweep_advice(sweep->invocation->pool, sweep->trials, sweep->monitor, &best);
    if (!advice || !sweep_write(sweep->folder, sweep->name, sweep->trials, advice))
        return false;
    Event event = event_new("sweep");
    event_value(&event, "best_settings", best ? json_incref(json_object_get(best, "settings")) : json_null());
    event_text(&event, "advice", advice);
    event_text(&event, "out", sweep->folder);
    return command_report(sweep->invocation, event, show_conclusion);
}

static bool run_sweep(Invocation *invocation) {
    if (launched_with_others())
        return refuse("sweep starts its own processes, so run it without mpirun or srun; "
                      "device=[cuda:0,cuda:1] tries several GPUs") ||
               team_refuse(invocation);
    Sweep sweep = {invocation, .lock = -1, json_array(), json_array()};
    bool ok = grid_read(invocation, &sweep.grid) && read_config(&sweep) && open_folder(&sweep);
    for (int number = 0; ok && number < sweep.grid.trials; number++) {
        sweep.planned = json_with_item(sweep.planned, grid_settings(invocation->pool, &sweep.grid, number));
        ok = sweep.planned || fail("out of memory");
    }
    for (int number = 0; ok && number < sweep.grid.trials && !invocation->exit_status; number++)
        ok = run_trial(&sweep, number);
    ok = ok && (!json_array_size(sweep.trials) ||
                (conclude(&sweep) && (invocation->exit_status || check_any_accepted(sweep.trials))));
    json_decref(sweep.planned);
    json_decref(sweep.trials);
    if (sweep.lock >= 0)
        close(sweep.lock);
    return ok;
}

const Command sweep_command = {
    .name = "sweep",
    .operands = "CONFIG KEY=V1,V2...",
    .summary = "compare settings by speed, memory and, with --train, loss",
    .fewest_operands = 1,
    .most_operands = 1,
    .flags = {[OUT] = {"--out", "DIR",
                       "for sweep.csv, sweep.html and the runs; runs/NAME-sweep-1, ... by default"},
              [TRAIN] = {"--train", NULL, "train each trial to its end, in place of a short timing"}},
    .details = "Tries every combination of the values, each in a process of its own, as in\n"
               "  trainer sweep quickstart batch_size=32,256,2048 device=cpu,cuda\n"
               "A batch that does not fit is a row that says so, unless micro_batch=auto lets it be split.",
    .run = run_sweep,
};
