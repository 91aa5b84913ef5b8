#include "datasets/hub/pretrained.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "core/base/json.h"
#include "core/base/notice.h"
#include "datasets/hub/variables.h"

enum { LARGEST_DESCRIPTION = 16 << 20 }; // it may name tens of thousands of classes

// `brightest` is the value of white in the statistics' own units.
static bool read_statistics(Pool *pool, const json_t *mean, const json_t *std, double brightest,
                            Schema *schema) {
    int channels = (int)json_array_size(mean);
    Normalisation inputs = {channels, POOL_NEW(pool, float, channels), POOL_NEW(pool, float, channels)};
    if (!inputs.mean || !inputs.std)
        return false;
    bool usable = channels > 0 && json_array_size(std) == json_array_size(mean);
    for (size_t c = 0; usable && c < (size_t)channels; c++) {
        inputs.mean[c] = (float)(json_number_value(json_array_get(mean, c)) / brightest);
        inputs.std[c] = (float)(json_number_value(json_array_get(std, c)) / brightest);
        usable = json_is_number(json_array_get(mean, c)) && isfinite(inputs.mean[c]) &&
                 isnormal(inputs.std[c]) && inputs.std[c] > 0;
    }
    if (usable)
        *schema = (Schema){
            .fields = {{.name = SOLE_INPUT, .shape = DIMS(1, 1, 1, channels), .codec.scale = inputs}},
            .inputs = 1};
    return usable || refuse("expected a mean, and a std above 0, for each channel");
}

// timm's older files have the statistics at the top.
static bool read_timm(Pool *pool, const json_t *root, Schema *schema) {
    const json_t *nested = json_object_get(root, "pretrained_cfg"), *section = nested ? nested : root;
    const json_t *mean = json_object_get(section, "mean");
    return !mean || read_statistics(pool, mean, json_object_get(section, "std"), 1, schema);
}

// Transformers multiplies bytes by a factor and then normalises them, and either step can be off.
static bool read_transformers(Pool *pool, const json_t *root, Schema *schema) {
    const json_t *mean = json_object_get(root, "image_mean"),
                 *factor = json_object_get(root, "rescale_factor");
    double brightest = json_is_false(json_object_get(root, "do_rescale")) ? 255
                       : json_number_value(factor) > 0                    ? 255 * json_number_value(factor)
                                                                          : 1;
    if (!mean)
        return true;
    if (!read_statistics(pool, mean, json_object_get(root, "image_std"), brightest, schema))
        return false;
    Normalisation *inputs = &schema->fields->codec.scale;
    for (int c = 0; c < inputs->count && json_is_false(json_object_get(root, "do_normalize")); c++) {
        inputs->mean[c] = 0;
        inputs->std[c] = (float)(1 / brightest);
    }
    return true;
}

typedef struct {
    const char *file;
    bool (*read)(Pool *pool, const json_t *root, Schema *schema);
} Description;

static bool read_description(const ModelFiles *model, const Description *description, const char *path,
                             Schema *schema) {
    json_t *root = json_read_file(path, LARGEST_DESCRIPTION, JSON_DECODE_INT_AS_REAL);
    bool ok = root && description->read(model->pool, root, schema);
    if (root && !ok)
        error_prepend("%s: ", path);
    json_decref(root);
    return ok;
}

// Other programs often cache the weights alone. Where the rest can never be added, each run is still like the
// last. Any other failure may pass, and must not change a run.
static bool can_never_get(const HubModel *model) {
    return error_last()->kind == ERROR_SYSTEM ? access(model->folder, W_OK) != 0 : hub_offline_by() != NULL;
}

bool pretrained_normalisation(ModelFiles *files, Schema *schema) {
    static const Description descriptions[] = {
        {.file = "config.json", .read = read_timm},
        {.file = "preprocessor_config.json", .read = read_transformers}};
    ModelFiles model = *files;
    for (const Description *next = descriptions;
         next < descriptions + COUNT_OF(descriptions) && !schema->inputs; next++) {
        const char *path = NULL;
        const bool found = model_file(&model, next->file, false, &path);
        if (!found && (model.folder || !can_never_get(&model.hub))) {
            error_advise("\n  That file may give the normalisation. To go without it, set data.normalize, or "
                         "HF_HUB_OFFLINE=1 to fit one.");
            return false;
        }
        if (found && (!path || read_description(&model, next, path, schema)))
            continue;
        if (found && error_last()->kind == ERROR_SYSTEM)
            return false;
        note("the normalisation of %s is not known: %s", model.name, error_last()->message);
        model.may_download = false;
    }
    return true;
}

static bool add_shard(ModelFiles *files, const char *name, Names *paths, bool *is_whole) {
    const char *path = NULL;
    if (!name || strchr(name, '/') || !ends_with(name, ".safetensors"))
        return refuse("the index of %s must name safetensors files beside it", files->name);
    if (!model_file(files, name, true, &path))
        return false;
    *is_whole &= path != NULL;
    return POOL_APPEND(files->pool, paths->names, paths->count, path);
}

static bool find_shards(ModelFiles *files, json_t *index, Names *paths) {
    json_t *seen = json_object(), *file = NULL;
    const char *tensor = NULL;
    bool ok = true, is_whole = true;
    json_object_foreach(json_object_get(index, "weight_map"), tensor, file) {
        const char *name = json_string_value(file);
        if (ok && !json_object_get(seen, name))
            ok = add_shard(files, name, paths, &is_whole) &&
                 (json_object_set(seen, name, file) == 0 || fail("out of memory"));
    }
    json_decref(seen);
    ok = ok && (paths->count || refuse("the index of %s lists no tensors", files->name));
    paths->count = is_whole ? paths->count : 0;
    return ok;
}

// A cached index spares the hub the question for a whole file.
bool pretrained_weights(ModelFiles *files, Names *paths) {
    static const char whole[] = "model.safetensors", sharded[] = "model.safetensors.index.json";
    ModelFiles at_hand = *files;
    at_hand.may_download = false;
    const char *path = NULL;
    json_t *index = NULL;
    *paths = (Names){0};
    if (!model_file(&at_hand, whole, false, &path) ||
        (!path && !model_json(&at_hand, sharded, false, &index)))
        return false;
    if (!path && !index && !model_file(files, whole, true, &path)) {
        const Error absent = *error_last();
        if (!files->hub.lacked_file || !model_json(files, sharded, false, &index) || !index) {
            *error_last() = absent;
            return false;
        }
    }
    const bool ok = index ? find_shards(files, index, paths)
                          : !path || POOL_APPEND(files->pool, paths->names, paths->count, path);
    json_decref(index);
    return ok;
}
