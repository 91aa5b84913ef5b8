#include "cmd/job.h"

#include <fnmatch.h>
#include <string.h>

#include "cmd/device.h"
#include "core/base/machine.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/config/config.h"
#include "datasets/cache/cache.h"
#include "datasets/text/tokens.h"

static void refuse_config(Pool *pool, const char *name, const char *shipped) {
    Suggestion suggestion = {.given = name};
    Names paths = {0};
    if (shipped)
        config_list(pool, shipped, strcmp, &paths);
    for (int i = 0; i < paths.count; i++) {
        const char *stem = path_stem(pool, paths.names[i]);
        if (stem)
            suggestion_offer(&suggestion, stem);
    }
    refuse("there is no file or shipped config called '%.200s'", name);
    suggestion_append(&suggestion);
}

const char *job_shipped_folder(char folder[PATH_MAX]) {
    // An installed tree first, then the link that a build leaves to its checkout.
    static const char *const places[] = {"../share/trainer/configs", "../configs", "configs", NULL};
    return path_near_program(places, folder);
}

Node *job_load_config(Pool *pool, const char *name) {
    char folder[PATH_MAX];
    const char *shipped = job_shipped_folder(folder);
    bool is_path = (strchr(name, '/') || path_exists(name)) && !path_is_folder(name);
    const char *path = is_path ? name : NULL;
    if (!is_path && !config_find_shipped(pool, shipped, name, &path))
        return NULL;
    if (path)
        return config_load(pool, path, shipped);
    if (path_is_folder(name))
        refuse(
            "%s is a folder; a run's config is %s/config.yaml, and 'trainer run %s --resume' goes on with it",
            name, name, name);
    else
        refuse_config(pool, name, shipped);
    return NULL;
}

Node *job_empty_config(Pool *pool) {
    const Document *document = pool_copy(pool, &(Document){pool, "the defaults"}, sizeof *document);
    return document ? node_new(&(Node){.document = document}, NODE_MAP) : NULL;
}

static const char *short_form_key(const char *path) {
    if (strcmp(path, "data") == 0)
        return data_options->name;
    if (strcmp(path, "data.tokens") == 0)
        return token_options->name;
    if (fnmatch("outputs.*.loss", path, 0) == 0)
        return loss_options->name;
    for (const Option *option = settings_options; option->name; option++)
        if (option->fields && strcmp(option->name, path) == 0)
            return option->fields->name;
    return NULL;
}

static void note_unheeded(const Invocation *invocation) {
    const Command *command = invocation->command;
    for (int i = 0; command->heeds && i < invocation->override_count; i++)
        if (!override_sets_any(invocation->overrides[i], command->heeds) &&
            !(invocation->also_heeds && override_sets_any(invocation->overrides[i], invocation->also_heeds)))
            note("'%.200s' changes nothing in 'trainer %s'", invocation->overrides[i], command->name);
}

bool job_read_settings(Job *job, const Invocation *invocation, Node *config) {
    job->config = config;
    for (int i = 0; config && i < invocation->override_count; i++)
        if (!config_override(config, invocation->overrides[i], short_form_key))
            return false;
    if (!config || !settings_read(config, &job->settings))
        return false;
    note_unheeded(invocation);
    return true;
}

static ModelConfig model_config_of(const Job *job) {
    const Settings *settings = &job->settings;
    if (job->architecture.task)
        return architecture_model(&job->architecture);
    return (ModelConfig){.model = settings->model, .blocks = settings->blocks, .vars = settings->vars};
}

static bool is_corpus(const Node *data) {
    const Node *type = data->kind == NODE_MAP ? node_get(data, "type") : data;
    return type && node_is_word(type, "text");
}

static bool has_texts(const Node *data) {
    return is_corpus(data) || node_is_given(node_get(data, "text"));
}

static bool complete_for_auto(const Settings *settings) {
    Node *data = settings->data;
    if (settings->blocks)
        return node_refuse(settings->blocks, "model: auto uses only the blocks of its family");
    if (!settings->weights.from)
        return node_refuse(settings->model,
                           "auto takes its layers from pretrained weights, as in weights: hf:OWNER/MODEL");
    if (data->kind != NODE_MAP || !has_texts(data))
        return true;
    const Node *tokens = node_get(data, "tokens");
    return tokens ? asks_for_pretrained_tokens(data) ||
                        node_refuse(tokens, "model: auto knows only its own tokens, which are 'pretrained'")
                  : node_set(data, "tokens", node_scalar(settings->model, token_kinds[TOKENS_PRETRAINED]));
}

bool job_choose_model(Job *job, const char *architecture) {
    const Settings *settings = &job->settings;
    if (!job_is_auto(job))
        return true;
    const FamilyTaskKind task = is_corpus(settings->data)   ? TASK_GENERATE_TEXT
                                : has_texts(settings->data) ? TASK_CLASSIFY_TEXT
                                                            : TASK_CLASSIFY_IMAGES;
    architecture_close(&job->architecture);
    if (!architecture)
        return node_refuse(settings->model, "auto needs weights that describe their layers: hf:OWNER/MODEL, "
                                            "a folder with a config.json, or a run that had model: auto");
    if (architecture_open(job->data.pool, architecture, task, settings->vars, &job->architecture))
        return architecture_labels(job->data.pool, &job->architecture, &job->data.inherited.labels);
    error_prepend("cannot use %s: ", settings->weights.from);
    return false;
}

bool job_read(Job *job, const Invocation *invocation, Node *config) {
    const Settings *settings = &job->settings;
    const DataSettings *data = &job->data_settings;
    if (!job_read_settings(job, invocation, config))
        return false;
    if (!device_check_settings(settings))
        return false;
    if (!settings->data)
        return node_refuse(config,
                           "'data' is missing: where the samples come from, as in data: {type: cifar10}");
    if (!settings->model)
        return node_refuse(config,
                           "'model' is missing: a list of layers, as in model: [flatten, dense: $classes]");
    if (!blocks_read(settings->blocks) || (job_is_auto(job) && !complete_for_auto(settings)))
        return false;
    const ModelConfig model = model_config_of(job);
    job->data = (Data){.pool = invocation->pool,
                       .settings = &job->data_settings,
                       .targets = &settings->heads.targets,
                       .keeps_columns = model_config_reads(&model, TABLE_COLUMNS),
                       .shares_weights = model_config_uses(&model, "share"),
                       .embeds_columns = model_config_uses(&model, "column_embedding"),
                       .threads = settings->threads ? settings->threads : machine_threads()};
    if (!data_settings_read(settings->data, &job->data_settings))
        return false;
    job->data.hold_out = (HoldOut){.seed = (uint64_t)(data->seed < 0 ? settings->seed : data->seed),
                                   .folds = settings->folds.count,
                                   .fold = (int)max64(settings->folds.only - 1, 0)};
    return hold_out_check(data, node_get(config, "folds"), settings->folds.count);
}

Blueprint job_blueprint(const Job *job) {
    const Settings *settings = &job->settings;
    const Dataset *dataset = &job->data.dataset;
    return (Blueprint){.config = model_config_of(job),
                       .schema = &dataset->schema,
                       .heads = &settings->heads,
                       .freeze_until = settings->freeze.until,
                       .stateful = node_get(settings->data, "stateful"),
                       .streams = dataset->has_streams ? settings->batch_size : 0,
                       .copies = job->copies,
                       .augmentation = dataset->augmentation};
}

bool job_build(Job *job) {
    const Blueprint blueprint = job_blueprint(job);
    job->engine.memory_limit = job->settings.memory_limit;
    return engine_build(&job->engine, &blueprint);
}

bool job_build_for_training(Job *job) {
    job->engine.recompute = job->settings.recompute;
    job->engine.sharding = job->settings.shard;
    return job_build(job);
}

// Without a folder for the cache, a run only takes longer to start.
bool job_allow_tuning(Job *job) {
    job->engine.tunes = job->settings.tune == TUNE_AUTO;
    job->engine.tuning_folder = data_folder(job->data.pool, "tuning");
    return job->engine.tuning_folder || error_last()->kind == ERROR_INPUT;
}

bool job_open_device(Job *job, const LoaderJob *timed, const Progress *earlier) {
    job->engine.backend = device_choose(&job->settings, &job->engine, timed, earlier);
    return job->engine.backend != NULL;
}

void job_close(Job *job) {
    Backend *backend = job->engine.backend;
    engine_free(&job->engine);
    if (backend)
        backend->close(backend);
    data_close(&job->data);
    architecture_close(&job->architecture);
}
