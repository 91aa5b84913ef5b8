#include "cmd/start.h"

#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/train/knots.h"
#include "core/train/whiten.h"
#include "datasets/hub/pretrained.h"
#include "datasets/text/tokens.h"
#include "datasets/tokenizers/tokenizer_files.h"

// Even a plan needs the layers, so config.json is fetched where the weights are not.
static bool find_architecture(Start *start, ModelFiles *files) {
    const bool may_download = files->may_download;
    char folder[PATH_MAX];
    json_t *config = NULL;
    files->may_download = true;
    if (model_json(files, "config.json", true, &config) &&
        !(start->checkpoint.architecture =
              architecture_record(files->pool, job_shipped_folder(folder), config)))
        error_prepend("cannot use %s: ", files->name);
    files->may_download = may_download;
    json_decref(config);
    return start->checkpoint.architecture != NULL;
}

static bool open_files(Start *start, const Job *job, const ModelFiles *files, const Names *paths) {
    if (!paths->count)
        note("%s is not on this machine yet, so the model could not be compared with its weights; the first "
             "run gets it",
             job->settings.weights.from);
    if (job_is_auto(job))
        return !paths->count || stored_model_open(files->pool, files->name, paths, &start->pretrained);
    return paths->count > 1
               ? refuse("%s is in several files, which only model: auto can read", files->name)
               : !paths->count || checkpoint_open(files->pool, &start->checkpoint, paths->names[0], true);
}

// What can be refused by the small files comes before the large download.
static bool open_pretrained(Start *start, Job *job, bool may_download) {
    const char *from = job->settings.weights.from;
    const bool has_tokens = asks_for_pretrained_tokens(job->settings.data);
    Pool *pool = job->data.pool;
    ModelFiles files;
    Schema schema = {0};
    Names paths;
    const bool ok = model_files_open(pool, from, may_download, &files) &&
                    (!job_is_auto(job) || (find_architecture(start, &files) &&
                                           job_choose_model(job, start->checkpoint.architecture))) &&
                    (!job_is_auto(job) || !has_tokens || tokenizer_find(pool, from, may_download, &schema)) &&
                    pretrained_weights(&files, &paths) &&
                    (!paths.count || has_tokens || job->data_settings.normalize.kind != NORMALIZE_AUTO ||
                     pretrained_normalisation(&files, &schema));
    if (!ok) {
        node_blame(node_get(node_get(job->config, "weights"), "from"));
        return false;
    }
    if (!open_files(start, job, &files, &paths))
        return false;
    if (start->checkpoint.config)
        return true;
    start->checkpoint.schema = schema;
    return !has_tokens || job_is_auto(job) ||
           tokenizer_find(pool, from, may_download, &start->checkpoint.schema);
}

bool start_open(Start *start, Job *job, bool may_download) {
    const WeightsSettings *weights = &job->settings.weights;
    if (is_pretrained(weights->from)
            ? !open_pretrained(start, job, may_download)
            : weights->from && !checkpoint_open(job->data.pool, &start->checkpoint, weights->from, true))
        return false;
    job->data.inherited = checkpoint_inheritance(&start->checkpoint, weights->skip);
    job->data.inherited.has_weights |= start->pretrained.count > 0;
    return true;
}

void start_close(Start *start) {
    checkpoint_close(&start->checkpoint);
    stored_model_close(&start->pretrained);
}

static Import import_of(const Start *start, const Job *job) {
    return (Import){.architecture = &job->architecture,
                    .stored = &start->pretrained,
                    .skip = job->settings.weights.skip,
                    .seed = (uint64_t)job->settings.seed};
}

bool start_check(const Start *start, const Job *job) {
    const Import import = import_of(start, job);
    if (start->pretrained.count)
        return import_check(&import, &job->engine.network);
    return !job->data.inherited.has_weights ||
           weights_check(&job->engine.network.model, &start->checkpoint.stored, import.skip);
}

bool start_load(const Start *start, Job *job) {
    Engine *engine = &job->engine;
    const Import import = import_of(start, job);
    const bool has_weights = job->settings.weights.from != NULL;
    if (start->pretrained.count)
        return import_load(&import, engine);
    if ((!has_weights || import.skip) &&
        !(weights_initialise(engine, import.seed) && knots_fit(engine, &job->data.dataset.train) &&
          whiten_if_asked(engine, &job->data.dataset.train, import.seed)))
        return false;
    return !has_weights || weights_load(engine, &start->checkpoint.stored, import.skip);
}
