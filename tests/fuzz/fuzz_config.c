// A config, through its settings and blocks to the memory plan of its passes, on made-up data.
#include <string.h>

#include "core/config/yaml.h"
#include "core/train/plan.h"
#include "datasets/published.h"
#include "tests/fuzz/fuzz.h"

static void make_up_data(Job *job) {
    enum { SAMPLES = 37, TIME = 3 };
    static const char *names[] = {UNKNOWN_TOKEN, "a", "b", "c"};
    static const Names words = {names, COUNT_OF(names)};
    const DataType *type = job->data_settings.type;
    SampleFormat format = {DIMS(1, 32, 32, 3), DTYPE_U8};
    if (type->takes_tokens)
        format = (SampleFormat){DIMS(1, TIME), DTYPE_I32, .longest = type->task == TASK_TOKENS ? 0 : TIME};
    else if (job->data_settings.series.window)
        format = (SampleFormat){DIMS(1, TIME, 8), DTYPE_F32};
    else if (type->has_rows)
        format = (SampleFormat){DIMS(1, 8), DTYPE_F32};
    format.targets = job->data.regression;
    format.labels = type->task == TASK_PIXELS ? 32 * 32 : type->task == TASK_TOKENS ? TIME : 0;

    Dataset *dataset = &job->data.dataset;
    Source *source = published_stand_in(job->data.pool, "data", SAMPLES, format, &words);
    source->is_streamed = dataset->has_streams =
        node_is_word(node_get(job->settings.data, "stateful"), "true");
    dataset->train = dataset->val = (Split){source, SAMPLES};
    dataset->preprocessing = (Preprocessing){
        format.shape, format.targets ? (Names){0} : words, .targets.count = format.targets,
        .vocabulary = type->takes_tokens ? words : (Names){0}, .predicts_tokens = type->task == TASK_TOKENS};
    data_set_augmentation(&job->data);
}

static bool prepare_nothing(Backend *backend, Call *call) {
    (void)backend;
    (void)call;
    return true;
}

static void discard_nothing(Backend *backend, Call *call) {
    (void)backend;
    (void)call;
}

static bool plan_passes_of(Engine *engine) {
    enum { MODEST_OPS = 500 };
    static Backend backend = {"cpu",
                              .threads = 1,
                              .gpu = -1,
                              .memory_bytes = 1 << 30,
                              .prepare = prepare_nothing,
                              .discard = discard_nothing};
    TrainingPlan plan;
    engine->backend = &backend;
    bool ok = training_plan(engine, &plan) &&
              (engine->model.graph.op_count > MODEST_OPS ||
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
        make_up_data(&job);
        if (fuzz_accepted(job_build(&job) && plan_passes_of(&job.engine)))
            check_reads_back(&pool, job.config);
    }
    job_close(&job);
    pool_free(&pool);
    return 0;
}
