// A sweep.json, whose trials are shown, ranked and written out as `sweep --resume` does.
#include "tests/fuzz/fuzz.h"

#include <string.h>

#include "cmd/sweep/advice.h"
#include "cmd/sweep/record.h"
#include "core/base/json.h"
#include "core/config/yaml.h"
#include "core/report/means.h"
#include "core/report/ranking.h"
#include "core/report/sweep_report.h"

static const char config[] = "{epochs: 2}",
                  planned[] = "[{\"batch_size\": 8, \"seed\": 1}, {\"batch_size\": 8, \"seed\": 2},"
                              "{\"batch_size\": 64, \"seed\": 1}, {\"batch_size\": 64, \"seed\": 2}]";

static void conclude(Pool *pool, const SweepPlan *plan, SweepResults results) {
    Sink nowhere = {.stream = fopen("/dev/null", "we")};
    Advice advice = {0};
    for (size_t i = 0; i < json_array_size(results.trials); i++)
        sweep_print_row(nowhere.stream, plan->planned, json_array_get(results.trials, i), i == 0,
                        plan->command.trains);
    fuzz_require(ranking_measure(pool, results.trials, "val_loss", false, &results.score) &&
                     sweep_advise(pool, &results, &advice),
                 "advice");
    results.advice = advice.text;
    fuzz_require(sweep_write(&results), "a sweep's files");
    if (json_array_size(results.means))
        sweep_print_means(&nowhere, results.means, results.score.key.text);
    fclose(nowhere.stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Pool pool = {0};
    SweepPlan plan = {yaml_read((Document){&pool, "net.yaml"}, config, strlen(config)), config,
                      json_parse(planned, strlen(planned), 0)};
    fuzz_write(&pool, "sweep.json", (Bytes){data, size});
    fuzz_accepted(sweep_record_command(&pool, fuzz_folder(), &plan.command));
    json_t *trials = sweep_record_read(fuzz_folder(), &plan);
    if (fuzz_accepted(trials != NULL) && json_array_size(trials)) {
        SweepResults results = {fuzz_folder(), "sweep", trials};
        conclude(&pool, &plan, results);
        fuzz_require((results.means = means_over_seeds(trials)) != NULL, "means");
        conclude(&pool, &plan, results);
        json_decref(results.means);
    }
    json_decref(trials);
    json_decref(plan.planned);
    pool_free(&pool);
    return 0;
}
