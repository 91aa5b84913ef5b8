#include "datasets/hub/pretrained.h"

#include <math.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/json.h"
#include "core/base/notice.h"
#include "datasets/hub/hub.h"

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

static bool read_description(HubModel *model, const Description *description, bool may_download,
                             Schema *schema) {
    const char *path = NULL;
    if (!(may_download ? hub_get(model, description->file, false, &path)
                       : hub_find(model, description->file, &path)))
        return false;
    if (!path)
        return true;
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

bool pretrained_find(Pool *pool, const char *name, bool may_download, Pretrained *pretrained) {
    static const Description descriptions[] = {{"config.json", read_timm},
                                               {"preprocessor_config.json", read_transformers}};
    *pretrained = (Pretrained){0};
    HubModel model;
    if (!hub_open(pool, name, &model) ||
        !(may_download ? hub_get(&model, weights_file, true, &pretrained->weights)
                       : hub_find(&model, weights_file, &pretrained->weights)))
        return false;
    // The weights are of use without these files, which other programs often leave out of the cache.
    for (int i = 0; i < COUNT_OF(descriptions) && pretrained->weights && !pretrained->schema.inputs; i++)
        if (!read_description(&model, &descriptions[i], may_download, &pretrained->schema)) {
            // A cache may be read-only for good, but a passing lack of memory or space must not change a run.
            if (error_last()->kind == ERROR_SYSTEM && access(model.folder, W_OK) == 0)
                return false;
            note("the normalisation of %s is not known: %s", model.name, error_last()->message);
            may_download = false;
        }
    return true;
}
