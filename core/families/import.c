#include "core/families/import.h"

#include <string.h>

#include "core/base/notice.h"
#include "core/families/labels.h"
#include "core/families/resample.h"
#include "core/families/tensor_map.h"

bool stored_model_open(Pool *pool, const char *name, const Names *paths, StoredModel *stored) {
    *stored = (StoredModel){.name = name, .shards = POOL_NEW(pool, Safetensors, paths->count)};
    bool ok = stored->shards != NULL;
    for (; ok && stored->count < paths->count; stored->count++)
        ok = safetensors_open(&stored->shards[stored->count], paths->names[stored->count]);
    return ok;
}

void stored_model_close(StoredModel *stored) {
    for (int i = 0; i < stored->count; i++)
        safetensors_close(&stored->shards[i]);
    *stored = (StoredModel){0};
}

typedef struct {
    const Safetensors *file;
    const StoredTensor *tensor;
} Found;

typedef struct {
    const Import *import;
    const Network *network;
    Engine *engine; // NULL when only checking
    Pool pool;
    bool has_prefix; // or else the files are of the body alone
    bool keeps_head;
    json_t *used, *renewed; // sets of the names of tensors, and of layers
} Loading;

// A name as the files would have it.
static const char *in_files(const Loading *loading, const char *name) {
    const char *prefix = loading->import->architecture->family.prefix;
    return !loading->has_prefix && name_is_under(name, prefix) && name[strlen(prefix)]
               ? name + strlen(prefix) + 1
               : name;
}

static Found find_tensor(const Loading *loading, const char *name) {
    const StoredModel *stored = loading->import->stored;
    for (const Safetensors *file = stored->shards; name && file < stored->shards + stored->count; file++) {
        const StoredTensor *tensor = safetensors_find(file, in_files(loading, name));
        if (tensor)
            return (Found){file, tensor};
    }
    return (Found){0};
}

static Found find_part(const Loading *loading, const TensorPart *part) {
    const Found found = find_tensor(loading, part->name);
    return found.tensor ? found : find_tensor(loading, part->former_name);
}

static bool add_to_set(json_t *set, const char *name) {
    return json_object_set_new_nocheck(set, name, json_true()) == 0 || fail("out of memory");
}

// The stored rows, where they are a grid of another size; otherwise 0.
static int64_t rows_to_resample(const TensorMap *map, const StoredTensor *tensor) {
    const int64_t rows = tensor->dims[map->rule->leading_axes];
    return map->rule->resample && rows != map->parts->rows && grid_side(rows) && grid_side(map->parts->rows)
               ? rows
               : 0;
}

static bool check_part(const TensorMap *map, TensorPart wanted, Found found) {
    if (rows_to_resample(map, found.tensor)) {
        const int side = grid_side(rows_to_resample(map, found.tensor)), new_side = grid_side(wanted.rows);
        note("the model knows the positions of %dx%d patches, so they are resampled to this data's %dx%d",
             side, side, new_side, new_side);
        wanted.dims[map->rule->leading_axes] = 1 + side * side;
    }
    return safetensors_check_floats(found.file, found.tensor, wanted.rank, wanted.dims);
}

static bool read_part(const TensorMap *map, const TensorPart *part, Found found, float *values) {
    const int64_t width = part->count / part->rows, grid = rows_to_resample(map, found.tensor);
    if (!grid && !map->rule->transpose)
        return safetensors_read_floats(found.file, found.tensor, (Range){0, part->count}, values);
    Pool pool = {0};
    float *stored = POOL_NEW(&pool, float, found.tensor->count);
    const bool ok =
        stored && safetensors_read_floats(found.file, found.tensor, (Range){0, found.tensor->count}, stored);
    if (ok && grid)
        resample_grid(stored, grid_side(grid), (int)width, grid_side(part->rows), values);
    else if (ok)
        transpose_floats(stored, width, part->rows, values);
    pool_free(&pool);
    return ok;
}

static bool load_mapped(const Loading *loading, const Parameter *parameter, const TensorMap *map) {
    const Normalisation *units = &loading->network->heads.items->field->codec.scale;
    Pool pool = {0};
    float *values = POOL_NEW(&pool, float, tensor_count(parameter->tensor));
    bool ok = values != NULL;
    for (const TensorPart *part = map->parts; ok && part < map->parts + map->count; part++)
        ok = read_part(map, part, find_part(loading, part), values + part->first);
    if (ok && units->count && is_in_head(loading->import->architecture, parameter))
        convert_head_units(parameter, units, false, values);
    ok = ok && weights_set(loading->engine, parameter, values);
    pool_free(&pool);
    return ok;
}

// The layer that is made new, of which the parameter is a part; or NULL.
static const char *renewed_layer(const Loading *loading, const Parameter *parameter, bool is_stored) {
    const FamilyTask *task = loading->import->architecture->task;
    if (is_in_head(loading->import->architecture, parameter))
        return loading->keeps_head && is_stored ? NULL : task->head;
    for (int i = 0; !is_stored && task->optional && i < task->optional->count; i++)
        if (name_is_under(parameter->name, task->optional->items[i]->text))
            return task->optional->items[i]->text;
    return NULL;
}

static bool load_parameter(Loading *loading, const Parameter *parameter) {
    const Import *import = loading->import;
    TensorMap map;
    if (!tensor_map(&loading->pool, import->architecture, parameter, &map))
        return false;
    const bool is_skipped = weights_skip(import->skip, parameter->name);
    const char *renewed =
        is_skipped ? NULL : renewed_layer(loading, parameter, find_part(loading, map.parts).tensor);
    for (const TensorPart *part = map.parts; part < map.parts + map.count; part++) {
        const Found found = find_part(loading, part);
        if (found.tensor && !add_to_set(loading->used, found.tensor->name))
            return false;
        if (!is_skipped && !renewed &&
            !(found.tensor ? check_part(&map, *part, found)
                           : refuse("%s has no tensor '%s', which its config.json calls for",
                                    import->stored->name, part->name)))
            return false;
    }
    if (renewed && !add_to_set(loading->renewed, renewed))
        return false;
    return !loading->engine ||
           (is_skipped || renewed ? weights_initialise_one(loading->engine, parameter, import->seed)
                                  : load_mapped(loading, parameter, &map));
}

// What lies outside the body is the head of another task.
static bool may_be_unused(const Loading *loading, const char *name) {
    const Family *family = &loading->import->architecture->family;
    const Node *skip = loading->import->skip;
    for (int i = 0; i < family->unused->count; i++)
        if (name_has_ending(name, family->unused->items[i]->text))
            return true;
    for (int i = 0; skip && i < skip->count; i++)
        if (name_is_under(name, in_files(loading, skip->items[i]->text)))
            return true;
    return loading->has_prefix && !name_is_under(name, family->prefix);
}

static bool check_all_used(const Loading *loading) {
    const StoredModel *stored = loading->import->stored;
    for (const Safetensors *file = stored->shards; file < stored->shards + stored->count; file++)
        for (const StoredTensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++)
            if (!json_object_get(loading->used, tensor->name) && !may_be_unused(loading, tensor->name))
                return refuse("%s has a tensor '%.200s' that the model lacks; weights.skip can leave it out",
                              stored->name, tensor->name);
    return true;
}

static bool has_tensor_under(const StoredModel *stored, const char *name) {
    for (const Safetensors *file = stored->shards; file < stored->shards + stored->count; file++)
        if (safetensors_has_under(file, name))
            return true;
    return false;
}

static bool check_skip(const Loading *loading) {
    const Node *skip = loading->import->skip;
    for (int i = 0; skip && i < skip->count; i++)
        if (!has_tensor_under(loading->import->stored, in_files(loading, skip->items[i]->text)) &&
            !weights_check_skipped(&loading->network->model, skip->items[i]))
            return false;
    return true;
}

static bool judge_head(Loading *loading) {
    const Architecture *architecture = loading->import->architecture;
    const Field *target = loading->network->heads.items->field;
    const char *problem = json_string_value(json_object_get(architecture->config, "problem_type"));
    Names labels;
    if (!architecture_labels(&loading->pool, architecture, &labels))
        return false;
    loading->keeps_head = target->codec.kind == CODEC_NORMALISER
                              ? problem && strcmp(problem, "regression") == 0 &&
                                    labels.count == field_width(target) &&
                                    can_convert_head_units(architecture, &loading->network->model)
                              : labels_are_classes(&labels, &target->codec.names);
    return true;
}

static void note_renewed(const Loading *loading) {
    const char *head = loading->import->architecture->task->head, *name = NULL;
    Suggestion layers = {.given = ""};
    const json_t *unused = NULL;
    json_object_foreach(loading->renewed, name, unused) suggestion_offer(&layers, name);
    if (layers.count)
        note("%s has %s, so training starts with a new %s", loading->import->stored->name,
             head && json_object_get(loading->renewed, head) &&
                     has_tensor_under(loading->import->stored, head)
                 ? "a head for other targets"
                 : "no trained head for this task",
             layers.all);
}

static bool import_all(const Import *import, const Network *network, Engine *engine) {
    Loading loading = {.import = import,
                       .network = network,
                       .engine = engine,
                       .has_prefix = has_tensor_under(import->stored, import->architecture->family.prefix),
                       .used = json_object(),
                       .renewed = json_object()};
    bool ok = check_skip(&loading) && judge_head(&loading);
    for (int i = 0; ok && i < network->model.parameter_count; i++)
        ok = load_parameter(&loading, &network->model.parameters[i]);
    ok = ok && check_all_used(&loading);
    if (ok)
        note_renewed(&loading);
    json_decref(loading.used);
    json_decref(loading.renewed);
    pool_free(&loading.pool);
    return ok;
}

bool import_check(const Import *import, const Network *network) {
    return import_all(import, network, NULL);
}

bool import_load(const Import *import, Engine *engine) {
    return import_all(import, &engine->network, engine);
}
