#include "cmd/run_setup.h"
#include "cmd/team.h"
#include "core/report/run_table.h"

enum { OUT, RESUME, STOP_AFTER };

static bool read_stop(const char *text, Span *span) {
    if (!text || span_parse(text, span))
        return true;
    error_prepend("--stop-after: ");
    return false;
}

static bool run_training(Invocation *invocation) {
    RunTable table = run_table(stdout);
    Sink json = json_sink(stdout);
    Run run = {.invocation = invocation,
               .out = invocation->flags[OUT],
               .uses_folder = true,
               .resumes_if_possible = invocation->flags[RESUME]};
    run_catch_pause();
    bool ok =
        team_join(invocation) &&
        ranks_agree(&invocation->ranks, read_stop(invocation->flags[STOP_AFTER], &run.job.stop_after)) &&
        run_read(&run) && run_prepare(&run) && run_train(&run, invocation->json ? &json : &table.sink);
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
        "Ctrl-C, SIGTERM and SIGUSR1 save a checkpoint and stop.\n"
        "Under mpirun or srun, or with device=[cuda:0,cuda:1], the processes train one model together.",
    .run = run_training,
};
