#include "cmd/job.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "core/base/machine.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/config/config.h"
#include "kernels/cpu/cpu.h"

// Beside the program's folder in a checkout, or under share/ where it is installed.
static const char *shipped_configs(Pool *pool) {
    static const char *const places[] = {"../configs", "../../configs", "../share/trainer/configs"};
    char program[PATH_MAX] = "";
    const char *folder =
        readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? path_folder(pool, program) : NULL;
    for (int i = 0; folder && i < COUNT_OF(places); i++) {
        const char *path = pool_format(pool, "%s/%s", folder, places[i]);
        if (path && path_is_folder(path) && realpath(path, program))
            return pool_format(pool, "%s", program);
    }
    return NULL;
}

static void refuse_config(Pool *pool, const char *name, const char *shipped) {
    Suggestion suggestion = {.given = name};
    const char *pattern = shipped ? pool_format(pool, "%s/*.yaml", shipped) : NULL;
    glob_t found = {0};
    if (pattern)
        glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *stem = path_stem(pool, found.gl_pathv[i]);
        if (stem)
            suggestion_offer(&suggestion, stem);
    }
    globfree(&found);
    refuse("there is no file or shipped config called '%.200s'", name);
    suggestion_append(&suggestion);
}

Node *job_load_config(Pool *pool, const char *name) {
    if (strchr(name, '/') || (path_exists(name) && !path_is_folder(name)))
        return config_load(pool, name);
    const char *shipped = shipped_configs(pool);
    const char *path =
        shipped ? pool_format(pool, "%s/%s%s", shipped, name, ends_with(name, ".yaml") ? "" : ".yaml") : NULL;
    if (path && path_exists(path))
        return config_load(pool, path);
    if (path_is_folder(name))
        refuse("%s is a folder; a run's config is %s/config.yaml", name, name);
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
    for (const Option *option = settings_options; option->name; option++)
        if (option->fields && strcmp(option->name, path) == 0)
            return option->fields->name;
    return NULL;
}

bool job_read_settings(Job *job, const Invocation *invocation, Node *config) {
    job->config = config;
    for (int i = 0; config && i < invocation->override_count; i++)
        if (!config_override(config, invocation->overrides[i], short_form_key))
            return false;
    return config && settings_read(config, &job->settings);
}

bool job_read(Job *job, const Invocation *invocation, Node *config) {
    const Settings *settings = &job->settings;
    if (!job_read_settings(job, invocation, config))
        return false;
    if (!settings->data)
        return node_refuse(config,
                           "'data' is missing: where the samples come from, as in data: {type: cifar10}");
    if (!settings->model)
        return node_refuse(config,
                           "'model' is missing: a list of layers, as in model: [flatten, dense: $classes]");
    job->data = (Data){invocation->pool, &job->data_settings, (uint64_t)settings->seed,
                       settings->loss.type != LOSS_CROSS_ENTROPY};
    return data_settings_read(settings->data, &job->data_settings);
}

static bool check_device(const Node *device) {
    const Node *first = device->kind == NODE_LIST && device->count ? device->items[0] : device;
    if ((node_is_word(first, "auto") || node_is_word(first, "cpu")) && device->count <= 1)
        return true;
    if (first->kind == NODE_SCALAR &&
        (strncasecmp(first->text, "cuda", 4) == 0 || node_is_word(first, "gpu")))
        return node_refuse(device, "this trainer has no CUDA backend, so it cannot use %s; set device=cpu",
                           node_describe(first).text);
    return node_refuse(device, "expected auto or cpu, but found %s", node_describe(device).text);
}

bool job_open_device(Job *job, int earlier_threads) {
    const Settings *settings = &job->settings;
    Isa isa = ISA_PORTABLE;
    if (!check_device(settings->device) || !isa_choose(&isa))
        return false;
    int threads = settings->threads ? settings->threads : machine_threads();
    if (!settings->threads && earlier_threads > 0)
        threads = (int)min64(threads, earlier_threads);
    if (earlier_threads > 0 && threads != earlier_threads)
        note("the run had %d threads and now has %d, so its last digits will differ from an unbroken run's",
             earlier_threads, threads);
    if (settings->precision != PRECISION_FP32)
        note("the CPU has no %s, so it uses fp32", node_get(job->config, "precision")->text);
    job->engine.backend = cpu_open(isa, threads);
    return job->engine.backend != NULL;
}

bool job_build(Job *job) {
    job->engine.settings = &job->settings;
    job->engine.dataset = &job->data.dataset;
    return engine_build(&job->engine);
}

void job_close(Job *job) {
    Backend *backend = job->engine.backend;
    engine_free(&job->engine);
    if (backend)
        backend->close(backend);
    data_close(&job->data);
}
