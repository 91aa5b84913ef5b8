#include "core/export/onnx_file.h"

#include <stdlib.h>

#include "core/base/json.h"
#include "core/export/onnx_graph.h"
#include "core/ops/onnx.h"

enum { PIECE_VALUES = 1 << 16 };

// The file is `start`, `graph`, and then for each parameter its two messages and its values.
typedef struct {
    Message start, graph;
    struct Initializer {
        Message opening, header;
    } * initializers;
    int64_t bytes;
} Outline;

static void add_property(Message *model, const char *key, const char *value) {
    Message property = {model->pool};
    message_text(&property, METADATA_KEY, key);
    message_text(&property, METADATA_VALUE, value);
    message_nest(model, MODEL_METADATA, &property);
}

static const char *explain_input(const Field *input) {
    if (input->dtype == DTYPE_I32)
        return "places in text.vocabulary, from preprocessing; -1 pads the end of a shorter text";
    return input->codec.scale.count
               ? "(x - inputs.mean) / inputs.std by channel, from preprocessing; x is 0..1 for bytes"
               : "x as it is, but 0..1 for bytes";
}

static const char *explain_output(const Head *head, bool has_tokens) {
    if (head_type(head)->target == TARGET_NUMBERS)
        return "standardised: the prediction is output * targets.std + targets.mean, from preprocessing";
    if (head_finds_boxes(head))
        return "for each anchor, before non-maximum suppression: boxes as left, top, right and bottom in "
               "fractions of the photo, and scores as a probability for each class, in the order of classes";
    if (head_type(head)->target == TARGET_LABELS)
        return "a logit for each label, in the order of classes";
    return has_tokens ? "logits along the last axis, in the order of classes"
                      : "logits along axis 1, in the order of classes";
}

// Where there are several inputs or outputs, each one's keys end in a dot and its name.
static bool add_port_property(Message *model, const char *key, const char *port, const char *value) {
    key = port ? pool_format(model->pool, "%s.%s", key, port) : key;
    if (key && value)
        add_property(model, key, value);
    return key && value;
}

static bool add_metadata(Message *model, const Network *network, const Checkpoint *checkpoint) {
    const Schema *schema = network->blueprint.schema;
    const Heads *heads = &network->heads;
    const char *preprocessing = shape_equal(schema->fields->shape, checkpoint->schema.fields->shape)
                                    ? safetensors_metadata(&checkpoint->stored, "preprocessing")
                                    : schema_write(model->pool, schema);
    bool ok = add_port_property(model, "preprocessing", NULL, preprocessing);
    for (const Field *input = schema->fields; ok && input < schema->fields + schema->inputs; input++)
        ok = add_port_property(model, "input", schema->inputs > 1 ? input->name : NULL, explain_input(input));
    for (const Head *head = heads->items; ok && head < heads->items + heads->count; head++) {
        const char *port = heads->count > 1 ? head->name : NULL;
        const Names classes = field_classes(head->field);
        ok = add_port_property(model, "output", port, explain_output(head, schema_tokens(schema) >= 0)) &&
             (!classes.count ||
              add_port_property(model, "classes", port, json_to_text(model->pool, names_to_json(&classes))));
    }
    return ok;
}

// Returns the bytes that the parameter takes in the graph, or 0 after an error.
static int64_t outline_initializer(Pool *pool, const Parameter *parameter, struct Initializer *out) {
    const int64_t data = tensor_bytes(parameter->tensor);
    const char *name = onnx_parameter_name(pool, parameter);
    if (!name)
        return 0;
    *out = (struct Initializer){
        {pool}, onnx_tensor_header(pool, name, ONNX_TYPE_FLOAT, shape_in_pytorch(parameter->tensor->shape))};
    message_announce(&out->header, TENSOR_RAW_DATA, data);
    message_announce(&out->opening, GRAPH_INITIALIZER, out->header.size + data);
    return out->opening.broken || out->header.broken ? 0 : out->opening.size + out->header.size + data;
}

static bool make_outline(Pool *pool, const Network *network, const Checkpoint *checkpoint, Outline *outline) {
    const Model *model = &network->model;
    *outline = (Outline){{pool}, {pool}, POOL_NEW(pool, struct Initializer, model->parameter_count)};
    Message opset = {pool};
    message_integer(&opset, OPSET_VERSION, ONNX_OPSET);
    message_integer(&outline->start, MODEL_IR_VERSION, ONNX_IR_VERSION);
    message_text(&outline->start, MODEL_PRODUCER, "trainer");
    message_text(&outline->start, MODEL_PRODUCER_VERSION, TRAINER_VERSION);
    message_nest(&outline->start, MODEL_OPSET, &opset);
    message_text(&outline->graph, GRAPH_NAME, "model");
    if (!outline->initializers || !add_metadata(&outline->start, network, checkpoint) ||
        !onnx_graph_write(network, &outline->graph))
        return false;
    int64_t graph_bytes = outline->graph.size;
    for (int i = 0; i < model->parameter_count; i++) {
        int64_t bytes = outline_initializer(pool, &model->parameters[i], &outline->initializers[i]);
        if (!bytes)
            return false;
        graph_bytes += bytes;
    }
    message_announce(&outline->start, MODEL_GRAPH, graph_bytes);
    outline->bytes = outline->start.size + graph_bytes;
    if (outline->bytes > INT32_MAX)
        return refuse(
            "the model would take %s, but an ONNX file holds less than 2 GB; other programs can load the "
            "checkpoint itself, as safetensors",
            format_bytes(outline->bytes).text);
    return !outline->start.broken;
}

static bool append_message(AtomicFile *file, const Message *message) {
    return atomic_append(file, message->bytes, message->size);
}

static bool append_values(AtomicFile *file, const Safetensors *stored, const char *name) {
    const StoredTensor *tensor = safetensors_find(stored, name);
    Pool pool = {0};
    int64_t size = min64(tensor->count, PIECE_VALUES);
    float *values = POOL_NEW(&pool, float, size);
    bool ok = values != NULL;
    for (int64_t first = 0; ok && first < tensor->count; first += size) {
        const int64_t count = min64(size, tensor->count - first);
        ok = safetensors_read_floats(stored, tensor, (Range){first, first + count}, values) &&
             atomic_append(file, values, count * (int64_t)sizeof *values);
    }
    pool_free(&pool);
    return ok;
}

static bool write_file(const Outline *outline, const Model *model, const Checkpoint *checkpoint,
                       const char *path) {
    AtomicFile file;
    if (!atomic_open(&file, path))
        return false;
    bool ok = append_message(&file, &outline->start) && append_message(&file, &outline->graph);
    for (int i = 0; ok && i < model->parameter_count; i++)
        ok = append_message(&file, &outline->initializers[i].opening) &&
             append_message(&file, &outline->initializers[i].header) &&
             append_values(&file, checkpoint_file(checkpoint, model->parameters[i].copy),
                           model->parameters[i].name);
    return atomic_finish(&file, ok);
}

bool onnx_export(const Network *network, const Checkpoint *checkpoint, const char *path, int64_t *bytes) {
    Pool pool = {0};
    Outline outline;
    bool ok = make_outline(&pool, network, checkpoint, &outline);
    for (int fold = 0; ok && fold < max64(1, checkpoint->folds); fold++)
        ok = weights_check(&network->model, checkpoint_file(checkpoint, fold), NULL);
    ok = ok && write_file(&outline, &network->model, checkpoint, path);
    *bytes = outline.bytes;
    pool_free(&pool);
    return ok;
}
