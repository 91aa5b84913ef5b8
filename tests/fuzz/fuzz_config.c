// A config, through its settings and blocks to the memory plan of its passes, on made-up data.
#include <string.h>

#include "core/config/yaml.h"
#include "core/train/plan.h"
#include "tests/fuzz/fuzz.h"

static bool prepare_nothing(Backend *backend, Call *call) {
    (void)backend;
    (void)call;
    return true;
}

static void discard_nothing(Backend *backend, Call *call) {
    (void)backend;
    (void)call;
}

static bool plan_passes_of(Job *job) {
    Engine *engine = &job->engine;
    enum { MODEST_OPS = 500 };
    static Backend backend = {"cpu",
                              .threads = 1,
                              .gpu = -1,
                              .memory_bytes = 1 << 30,
                              .prepare = prepare_nothing,
                              .discard = discard_nothing};
    TrainingPlan plan;
    engine->backend = &backend;
    bool ok = training_plan(engine, &job->settings, &job->data.dataset, &plan) &&
              (engine->network.model.graph.op_count > MODEST_OPS ||
               (training_compile(engine, &plan, true, 0) && engine_check_fits(engine)));
    engine_forget_plans(engine);
    engine->backend = NULL;
    return ok;
}

// A resume compares the settings that a run saved with those that it is given.
static void check_reads_back(Pool *pool, const Node *config) {
    const char *text = yaml_write(config);
    Job again = {0};
    const Node *other = NULL;
    fuzz_accepted(text != NULL);
    if (!text)
        return;
    fuzz_require(fuzz_read_config(pool, (Bytes){(const uint8_t *)text, strlen(text)}, &again),
                 "a saved config that can be read");
    const Node *different = node_difference(config, again.config, &other);
    fuzz_require(!different || node_refuse(different, "differs"), "a saved config with the same settings");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Pool pool = {0};
    Job job = {0};
    if (fuzz_accepted(fuzz_read_config(&pool, (Bytes){data, size}, &job))) {
        fuzz_make_up_data(&job);
        if (fuzz_accepted(job_build_for_training(&job) && plan_passes_of(&job)))
            check_reads_back(&pool, job.config);
    }
    job_close(&job);
    pool_free(&pool);
    return 0;
}
