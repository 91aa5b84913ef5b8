#include "cmd/folds.h"
#include "cmd/team.h"
#include "core/base/path.h"
#include "core/report/run_table.h"

enum { OUT, RESUME, STOP_AFTER };

static bool read_stop(const char *text, Span *span) {
    if (!text || span_parse(text, span))
        return true;
    error_prepend("--stop-after: ");
    return false;
}

// A run's folder in place of CONFIG stands for its config.yaml, and for --out.
static bool take_folder(Run *run) {
    Invocation *invocation = run->invocation;
    const char *folder = invocation->operands[0];
    if (!run->resumes_if_possible || !path_is_folder(folder))
        return true;
    const char *config = path_join(invocation->pool, folder, RUN_CONFIG);
    if (!config || !path_exists(config)) // a shipped config may have its name
        return config != NULL;
    if (run->out && !path_is_same(run->out, folder))
        return refuse("%s is the run to go on with, so --out cannot name another folder", folder);
    run->out = folder;
    invocation->operands[0] = config;
    return true;
}

static bool run_training(Invocation *invocation) {
    RunTable table = run_table(stdout);
    Sink json = json_sink(stdout);
    Run run = {.invocation = invocation,
               .out = invocation->flags[OUT],
               .uses_folder = true,
               .resumes_if_possible = invocation->flags[RESUME]};
    run_catch_pause();
    Sink *display = invocation->json ? &json : &table.sink;
    bool ok =
        team_join(invocation) &&
        ranks_agree(&invocation->ranks,
                    read_stop(invocation->flags[STOP_AFTER], &run.job.stop_after) && take_folder(&run)) &&
        run_read(&run) &&
        (run_has_folds(&run) ? folds_train(&run, display) : run_prepare(&run) && run_train(&run, display));
    run_table_free(&table);
    return run_close(&run, ok);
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
    .details =
        "Trains the model in CONFIG, which is a YAML file or the name of a shipped config.\n"
        "With --resume, CONFIG may be the folder of a run, which then goes on.\n"
        "Ctrl-C, SIGTERM and SIGUSR1 save a checkpoint and stop.\n"
        "Under mpirun or srun, or with device=[cuda:0,cuda:1], the processes train one model together.",
    .run = run_training,
};
