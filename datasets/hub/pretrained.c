#include "datasets/hub/pretrained.h"

#include <math.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/json.h"
#include "core/base/notice.h"
#include "datasets/hub/hub.h"
#include "datasets/hub/variables.h"

enum { LARGEST_DESCRIPTION = 16 << 20 }; // it may name tens of thousands of classes

static const char weights_file[] = "model.safetensors";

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

static bool read_description(const HubModel *model, const Description *description, const char *path,
                             Schema *schema) {
    Pool pool = {0};
    int64_t bytes = 0;
    const char *text = file_read_all(&pool, path, LARGEST_DESCRIPTION, &bytes);
    json_t *root = text ? json_parse(text, (size_t)bytes, JSON_DECODE_INT_AS_REAL) : NULL;
    bool ok = root && description->read(model->pool, root, schema);
    if (text && !ok)
        error_prepend("%s: ", path);
    pool_free(&pool);
    json_decref(root);
    return ok;
}

// Other programs often cache the weights alone. Where the rest can never be added, each run is still like the
// last. Any other failure may pass, and must not change a run.
static bool can_never_get(const HubModel *model) {
    return error_last()->kind == ERROR_SYSTEM ? access(model->folder, W_OK) != 0 : hub_offline_by() != NULL;
}

static bool find_normalisation(HubModel *model, bool may_download, Schema *schema) {
    static const Description descriptions[] = {
        {.file = "config.json", .read = read_timm},
        {.file = "preprocessor_config.json", .read = read_transformers}};
    for (const Description *next = descriptions;
         next < descriptions + COUNT_OF(descriptions) && !schema->inputs; next++) {
        const char *path = NULL;
        bool found =
            may_download ? hub_get(model, next->file, false, &path) : hub_find(model, next->file, &path);
        if (!found && !can_never_get(model)) {
            error_advise("\n  That file may give the normalisation. To go without it, set data.normalize, or "
                         "HF_HUB_OFFLINE=1 to fit one.");
            return false;
        }
        if (found && (!path || read_description(model, next, path, schema)))
            continue;
        if (found && error_last()->kind == ERROR_SYSTEM)
            return false;
        note("the normalisation of %s is not known: %s", model->name, error_last()->message);
        may_download = false;
    }
    return true;
}

bool pretrained_find(Pool *pool, const char *name, bool may_download, bool needs_normalisation,
                     Pretrained *pretrained) {
    *pretrained = (Pretrained){0};
    HubModel model;
    return hub_open(pool, name, &model) &&
           (may_download ? hub_get(&model, weights_file, true, &pretrained->weights)
                         : hub_find(&model, weights_file, &pretrained->weights)) &&
           (!pretrained->weights || !needs_normalisation ||
            find_normalisation(&model, may_download, &pretrained->schema));
}
