// What `model: auto` reads, up to the map of the model's tensors: a byte that picks the task, config.json,
// preprocessor_config.json, the index of the shards, and the family's YAML.
#include <string.h>

#include "core/base/json.h"
#include "core/base/path.h"
#include "core/families/tensor_map.h"
#include "datasets/hub/pretrained.h"
#include "tests/fuzz/fuzz.h"

static const char *const data_of_task[TASK_COUNT] = {
    [TASK_CLASSIFY_TEXT] = "type: csv, target: y, text: t",
    [TASK_GENERATE_TEXT] = "type: text",
    [TASK_CLASSIFY_IMAGES] = "type: images",
};

// As a checkpoint keeps it, which is how a family other than the shipped ones can come in.
static const char *read_architecture(ModelFiles *files, Bytes family) {
    json_t *config = NULL;
    if (!fuzz_accepted(model_json(files, "config.json", true, &config)))
        return NULL;
    json_t *both = json_pack("{s:o, s:s#}", "config", config, "family", family.data, (int)family.size);
    return both ? json_to_text(files->pool, both) : NULL;
}

static bool map_tensors(Pool *pool, const Job *job) {
    const Model *model = &job->engine.network.model;
    for (const Parameter *own = model->parameters; own < model->parameters + model->parameter_count; own++) {
        TensorMap map;
        if (!tensor_map(pool, &job->architecture, own, &map))
            return false;
        const TensorPart *last = &map.parts[map.count - 1];
        fuzz_require(last->first + last->count == tensor_count(own->tensor), "parts that fill their tensor");
    }
    return true;
}

static void build(Pool *pool, const char *data, const char *architecture) {
    const char *text = pool_format(pool, "{data: {path: a, %s}, model: auto, weights: .}", data);
    Job job = {0};
    fuzz_require(fuzz_read_config(pool, (Bytes){(const uint8_t *)text, strlen(text)}, &job),
                 "a valid config");
    if (fuzz_accepted(job_choose_model(&job, architecture))) {
        fuzz_make_up_data(&job);
        fuzz_accepted(job_build_for_training(&job) && map_tensors(pool, &job));
    }
    job_close(&job);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Pool pool = {0};
    Bytes rest = {data, size};
    const int task = fuzz_choose(&rest, TASK_COUNT);
    const char *folder = path_folder(&pool, fuzz_write(&pool, "config.json", fuzz_next_part(&rest)));
    fuzz_write(&pool, "preprocessor_config.json", fuzz_next_part(&rest));
    fuzz_write(&pool, "model.safetensors.index.json", fuzz_next_part(&rest));
    fuzz_write(&pool, "1.safetensors", (Bytes){data, 0});
    ModelFiles files;
    fuzz_require(model_files_open(&pool, folder, false, &files), "a model's folder");
    fuzz_accepted(pretrained_normalisation(&files, &(Schema){0}));
    fuzz_accepted(pretrained_weights(&files, &(Names){0}));
    const char *architecture = read_architecture(&files, rest);
    if (architecture)
        build(&pool, data_of_task[task], architecture);
    pool_free(&pool);
    return 0;
}
