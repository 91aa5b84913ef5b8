#include "cmd/trained.h"

#include "core/export/model_folder.h"
#include "core/export/onnx_file.h"
#include "core/export/onnx_graph.h"
#include "core/report/terminal.h"
#include "core/store/folds.h"

static bool build_model(Job *job, const Invocation *invocation, const Checkpoint *checkpoint) {
    return job_read(job, invocation, checkpoint->config) && job_choose_model(job, checkpoint->architecture) &&
           trained_adopt(job, checkpoint) && job_build(job);
}

static bool is_onnx(const char *path) {
    return ends_with(path, ".onnx");
}

static Event result_event(const Job *job, const Checkpoint *checkpoint, const char *path, int64_t bytes) {
    const Network *network = &job->engine.network;
    const Model *model = &network->model;
    json_t *inputs = json_object(), *outputs = json_object();
    for (int i = 0; i < model->input_count; i++)
        inputs = json_with_key(inputs, onnx_input_name(network, i),
                               shape_to_json(network_input(network, i)->shape));
    for (int i = 0; i < onnx_output_count(network); i++)
        outputs = json_with_key(outputs, onnx_output_name(network, i),
                                shape_to_json(onnx_output_shape(network, i)));
    Event event = event_new("export");
    event_text(&event, "checkpoint", checkpoint->path);
    event_text(&event, "path", path);
    event_integer(&event, "bytes", bytes);
    if (is_onnx(path))
        event_integer(&event, "opset", ONNX_OPSET);
    else
        event_text(&event, "class", job->architecture.task->class_name);
    event_integer(&event, "parameters", model->parameter_values);
    event_value(&event, "input", shape_to_json(network_input(network, 0)->shape));
    event_value(&event, "output", shape_to_json(onnx_output_shape(network, 0)));
    event_value(&event, "inputs", inputs);
    event_value(&event, "outputs", outputs);
    return event;
}

static void show_ports(FILE *out, json_t *ports) {
    const char *name = NULL;
    const json_t *dims = NULL;
    json_object_foreach(ports, name, dims) {
        fputs(", ", out);
        print_plain(out, name);
        fputs(" N", out);
        for (size_t axis = 0; axis < json_array_size(dims); axis++)
            fprintf(out, "x%d", (int)json_integer_value(json_array_get(dims, axis)));
    }
}

static void show_result(Sink *sink, const json_t *fields) {
    print_plain(sink->stream, json_text_at(fields, "checkpoint"));
    fputs(" is now ", sink->stream);
    print_plain(sink->stream, json_text_at(fields, "path"));
    fprintf(sink->stream, ": %s", format_bytes_at(fields, "bytes").text);
    if (json_object_get(fields, "class")) {
        fputs(", for ", sink->stream);
        print_plain(sink->stream, json_text_at(fields, "class"));
    } else {
        show_ports(sink->stream, json_object_get(fields, "inputs"));
        show_ports(sink->stream, json_object_get(fields, "outputs"));
    }
    fputc('\n', sink->stream);
}

// Refusing other names also saves a checkpoint from being overwritten by a slip.
static bool write_model(const Job *job, const Checkpoint *checkpoint, const char *path, int64_t *bytes) {
    const Node *resize = node_get(job->settings.data, "resize");
    if (is_onnx(path))
        return onnx_export(&job->engine.network, checkpoint, path, bytes);
    if (!job_is_auto(job))
        return refuse("expected a file name that ends in .onnx, but found '%.200s'; only a run with model: "
                      "auto can become a folder for transformers",
                      path);
    if (checkpoint->folds)
        return refuse("a folder for transformers holds one model, so name one fold, such as %s/fold-1",
                      checkpoint->path);
    return model_folder_write(&(ModelExport){.architecture = &job->architecture,
                                             .network = &job->engine.network,
                                             .checkpoint = checkpoint,
                                             .stretches = resize && node_is_word(resize, "stretch")},
                              path, bytes);
}

static bool run_export(Invocation *invocation) {
    const char *path = invocation->operands[1];
    Job job = {0};
    Checkpoint checkpoint = {0};
    int64_t bytes = 0;
    bool ok = checkpoint_open_model(invocation->pool, &checkpoint, invocation->operands[0]) &&
              build_model(&job, invocation, &checkpoint) && write_model(&job, &checkpoint, path, &bytes) &&
              command_report(invocation, result_event(&job, &checkpoint, path, bytes), show_result);
    checkpoint_close(&checkpoint);
    job_close(&job);
    return ok;
}

const Command export_command = {
    .name = "export",
    .operands = "CHECKPOINT FILE.onnx|FOLDER",
    .summary = "write a trained model as ONNX, or as a folder for transformers",
    .fewest_operands = 2,
    .most_operands = 2,
    .details =
        "CHECKPOINT is a file or a run folder (its best checkpoint, or else its last).\n"
        "The ONNX model takes `input` (normalised, NCHW for images, any batch size) and gives `output`,\n"
        "the logits. Several inputs, and named outputs, go by their own names. Its metadata holds the "
        "classes\n"
        "and the preprocessing.\n"
        "A run with model: auto can also become a FOLDER, which transformers loads with from_pretrained.",
    .heeds = MODEL_KEYS "data.size",
    .run = run_export,
};
