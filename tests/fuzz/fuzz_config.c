// A config, through its settings and blocks to the memory plan of its passes, on made-up data.
#include <string.h>

#include "core/config/yaml.h"
#include "core/ops/box.h"
#include "core/train/plan.h"
#include "datasets/common/targets.h"
#include "datasets/published/published.h"
#include "tests/fuzz/fuzz.h"

static void make_up_data(Job *job) {
    enum { SAMPLES = 37, TIME = 3 };
    static const char *names[] = {UNKNOWN_TOKEN, "a", "b", "c"};
    static const Names words = {names, COUNT_OF(names)};
    const DataType *type = job->data_settings.type;
    const TargetRequests *targets = &job->settings.heads.targets;
    Field input = {.name = SOLE_INPUT, .shape = DIMS(1, 32, 32, 3), .dtype = DTYPE_U8};
    if (type->takes_tokens)
        input = (Field){SOLE_INPUT, DIMS(1, TIME), DTYPE_I32, .longest = type->places == PER_TOKEN ? 0 : TIME,
                        .codec = {CODEC_TOKENIZER, words}};
    else if (type->has_rows)
        input = (Field){SOLE_INPUT,
                        job->data_settings.series.window ? (Shape)DIMS(1, TIME, 8) : (Shape)DIMS(1, 8),
                        DTYPE_F32};
    Dataset *dataset = &job->data.dataset;
    Schema *schema = &dataset->schema;
    *schema = (Schema){.fields = {input}, .inputs = 1, .targets = targets->count};
    for (int i = 0; i < targets->count; i++) {
        Field *target = &schema->fields[1 + i];
        *target = target_field(&targets->items[i], targets->items[i].kind == TARGET_LABELS ? words.count : 1,
                               "data");
        *target = targets->items[i].kind == TARGET_BOXES ? boxes_field(3, "data") : *target;
        target->codec.names = targets->items[i].kind == TARGET_NUMBERS ? (Names){0} : words;
        if (target->dtype == DTYPE_I32 && type->places == PER_PIXEL)
            target->shape = (Shape)DIMS(1, 32, 32);
        if (targets->items[i].kind == TARGET_BOXES)
            *target = (Field){
                .shape = DIMS(1, 2, BOX_VALUES), .dtype = DTYPE_F32, .codec = {CODEC_CATEGORIES, words}};
        *target = type->places == PER_TOKEN ? input : *target;
        target->name = pool_format(job->data.pool, "target %d", i);
    }
    Source *source = published_stand_in(job->data.pool, "data", &(SetOutline){*schema, SAMPLES, &words});
    source->is_streamed = dataset->has_streams =
        node_is_word(node_get(job->settings.data, "stateful"), "true");
    dataset->train = dataset->val = (Split){source, SAMPLES};
    dataset->augmentation = job->data_settings.augment;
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
        make_up_data(&job);
        if (fuzz_accepted(job_build_for_training(&job) && plan_passes_of(&job)))
            check_reads_back(&pool, job.config);
    }
    job_close(&job);
    pool_free(&pool);
    return 0;
}
