#include "core/export/model_folder.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "core/base/json.h"
#include "core/base/path.h"
#include "core/families/tensor_map.h"

enum { CONFIG, WEIGHTS, TOKENIZER, TOKENIZER_CONFIG, PREPROCESSOR, FILE_COUNT };

static const char *const file_names[FILE_COUNT] = {"config.json", "model.safetensors", "tokenizer.json",
                                                   "tokenizer_config.json", "preprocessor_config.json"};

static bool is_our_file(const char *name) {
    for (int i = 0; i < FILE_COUNT; i++)
        if (name_is_under(name, file_names[i])) // with what a cut export left, as NAME.partial
            return true;
    return *name == '.';
}

// Only our weights have a checksum, so those that the run started from are never written over.
static bool check_folder(const char *folder, const char *weights) {
    DIR *listing = opendir(folder);
    bool is_ours = true;
    for (const struct dirent *entry = NULL; listing && (entry = readdir(listing));)
        is_ours &= is_our_file(entry->d_name);
    if (listing)
        closedir(listing);
    Safetensors earlier = {0};
    is_ours =
        is_ours && (!path_exists(weights) || (safetensors_open(&earlier, weights) && earlier.has_checksum &&
                                              !safetensors_metadata(&earlier, "config")));
    safetensors_close(&earlier);
    return is_ours ||
           refuse("%s holds files that are not an earlier export; choose a new or an empty folder", folder);
}

static const Field *target_of(const ModelExport *model) {
    return model->network->heads.items->field;
}

static bool declare_parameter(const ModelExport *model, const Parameter *parameter,
                              SafetensorsWriter *writer) {
    Pool pool = {0};
    TensorMap map;
    bool ok = tensor_map(&pool, model->architecture, parameter, &map);
    for (const TensorPart *part = map.parts; ok && part < map.parts + map.count; part++)
        ok = safetensors_declare(writer, part->name, sizeof(float), part->rank, part->dims);
    pool_free(&pool);
    return ok;
}

static bool append_parameter(const ModelExport *model, const Parameter *parameter,
                             SafetensorsWriter *writer) {
    const Safetensors *stored = &model->checkpoint->stored;
    const int64_t count = tensor_count(parameter->tensor);
    Pool pool = {0};
    TensorMap map;
    float *values = POOL_NEW(&pool, float, count), *turned = NULL;
    bool ok =
        values && tensor_map(&pool, model->architecture, parameter, &map) &&
        (!map.rule->transpose || (turned = POOL_NEW(&pool, float, count))) &&
        safetensors_read_floats(stored, safetensors_find(stored, parameter->name), (Range){0, count}, values);
    if (ok && target_of(model)->codec.scale.count && is_in_head(model->architecture, parameter))
        convert_head_units(parameter, &target_of(model)->codec.scale, true, values);
    for (const TensorPart *part = map.parts; ok && part < map.parts + map.count; part++) {
        if (turned)
            transpose_floats(values + part->first, part->rows, part->count / part->rows, turned);
        ok = safetensors_append(writer, turned ? turned : values + part->first,
                                part->count * (int64_t)sizeof(float));
    }
    pool_free(&pool);
    return ok;
}

static bool write_weights(const ModelExport *model, const char *path, int64_t *bytes) {
    const Model *own = &model->network->model;
    SafetensorsWriter writer;
    bool ok = safetensors_create(&writer, json_pack("{s:s}", "format", "pt"));
    for (int i = 0; ok && i < own->parameter_count; i++)
        ok = declare_parameter(model, &own->parameters[i], &writer);
    ok = ok && safetensors_begin(&writer, path);
    for (int i = 0; ok && i < own->parameter_count; i++)
        ok = append_parameter(model, &own->parameters[i], &writer);
    *bytes = writer.file.bytes;
    return safetensors_finish(&writer, ok);
}

static json_t *with_labels(json_t *config, const Head *head) {
    const Names *names = &head->field->codec.names;
    json_t *by_id = json_object(), *by_label = json_object();
    for (int i = 0; i < head_width(head); i++) {
        const ShortText unnamed = format_short("LABEL_%d", i);
        const char *label = i < names->count ? names->names[i] : unnamed.text;
        by_id = json_with_key(by_id, format_short("%d", i).text, json_string(label));
        by_label = json_with_key(by_label, label, json_integer(i));
    }
    const char *problem = head_type(head)->target == TARGET_NUMBERS ? "regression"
                          : head_type(head)->target == TARGET_CLASS ? "single_label_classification"
                                                                    : "multi_label_classification";
    config = json_with_key(json_with_key(config, "id2label", by_id), "label2id", by_label);
    return json_with_key(config, "problem_type", json_string(problem));
}

static json_t *config_of(const ModelExport *model) {
    static const char *const outdated[] = {"torch_dtype", "_name_or_path", "_num_labels", "num_labels",
                                           "finetuning_task"};
    const Field *input = model->checkpoint->schema.fields;
    json_t *config = json_deep_copy(model->architecture->config);
    for (int i = 0; i < COUNT_OF(outdated); i++)
        json_object_del(config, outdated[i]);
    config = json_with_key(config, "architectures", json_pack("[s]", model->architecture->task->class_name));
    config = json_with_key(config, "dtype", json_string("float32"));
    if (input->shape.rank == 4)
        config = json_with_key(json_with_key(config, "num_channels", json_integer(field_width(input))),
                               "image_size", json_integer(input->shape.dims[1]));
    return model->architecture->task->head ? with_labels(config, model->network->heads.items) : config;
}

// This processor can crop as well as stretch, whichever the family's own does.
static json_t *preprocessor_of(const ModelExport *model) {
    enum { BILINEAR = 2 };
    const Field *input = model->checkpoint->schema.fields;
    const Normalisation *scale = &input->codec.scale;
    const int side = input->shape.dims[1];
    json_t *mean = json_array(), *std = json_array();
    for (int c = 0; c < scale->count; c++) {
        mean = json_with_item(mean, json_real(scale->mean[c]));
        std = json_with_item(std, json_real(scale->std[c]));
    }
    return json_pack("{s:s, s:b, s:o, s:i, s:b, s:{s:i, s:i}, s:b, s:b, s:o, s:o}", "image_processor_type",
                     "BitImageProcessor", "do_convert_rgb", field_width(input) == 3, "size",
                     model->stretches ? json_pack("{s:i, s:i}", "height", side, "width", side)
                                      : json_pack("{s:i}", "shortest_edge", side),
                     "resample", BILINEAR, "do_center_crop", !model->stretches, "crop_size", "height", side,
                     "width", side, "do_rescale", input->dtype == DTYPE_U8, "do_normalize", scale->count > 0,
                     "image_mean", mean, "image_std", std);
}

// Takes over `root`.
static bool write_json(const char *path, json_t *root) {
    char *text = root || fail("out of memory") ? json_print(root, JSON_INDENT(2) | JSON_SORT_KEYS) : NULL;
    const bool ok = text && file_replace(path, text);
    free(text);
    json_decref(root);
    return ok;
}

static bool check_exportable(const ModelExport *model) {
    const Field *input = model->checkpoint->schema.fields;
    if (input->shape.rank == 4 && input->shape.dims[1] != input->shape.dims[2])
        return refuse("transformers keeps the positions of square images only; export this model as ONNX");
    if (model->network->heads.count > 1)
        return refuse("transformers' model has one output; export this one as ONNX");
    if (target_of(model)->codec.scale.count &&
        !can_convert_head_units(model->architecture, &model->network->model))
        return refuse("this family's head has no bias, so in transformers it could not give the target's own "
                      "units; export it as ONNX");
    return weights_check(&model->network->model, &model->checkpoint->stored, NULL);
}

// config.json comes last, so that a cut export does not load.
static bool write_files(const ModelExport *model, const char *const paths[FILE_COUNT], int64_t *bytes) {
    const TokenizerFiles *tokenizer = schema_tokenizer_files(&model->checkpoint->schema);
    for (int i = 0; i < FILE_COUNT; i++)
        if (i != WEIGHTS)
            unlink(paths[i]);
    return write_weights(model, paths[WEIGHTS], bytes) &&
           (tokenizer ? file_replace(paths[TOKENIZER], tokenizer->definition) &&
                            file_replace(paths[TOKENIZER_CONFIG], tokenizer->config)
                      : write_json(paths[PREPROCESSOR], preprocessor_of(model))) &&
           write_json(paths[CONFIG], config_of(model));
}

bool model_folder_write(const ModelExport *model, const char *folder, int64_t *bytes) {
    Pool pool = {0};
    const char *paths[FILE_COUNT];
    int lock = -1;
    bool ok = check_exportable(model);
    for (int i = 0; ok && i < FILE_COUNT; i++)
        ok = (paths[i] = pool_format(&pool, "%s/%s", folder, file_names[i])) != NULL;
    ok = ok && check_folder(folder, paths[WEIGHTS]) && folder_create(folder) &&
         folder_lock(folder, false, &lock) && write_files(model, paths, bytes);
    if (lock >= 0)
        close(lock);
    pool_free(&pool);
    return ok;
}
