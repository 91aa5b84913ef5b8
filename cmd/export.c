#include "cmd/job.h"

#include "core/export/onnx_file.h"
#include "core/report/terminal.h"

// The model takes all that it knows of the data from the checkpoint.
static bool build_model(Job *job, const Invocation *invocation, const Checkpoint *checkpoint) {
    if (!job_read(job, invocation, checkpoint->config))
        return false;

    job->data.dataset.preprocessing = checkpoint->preprocessing;
    return job_build(job);
}

static void add_shape(Event *event, const char *key, const Tensor *tensor) {
    Shape shape = shape_of_sample(tensor->shape);
    json_t *dims = json_array();
    for (int axis = 0; axis < shape.rank; axis++)
        event_append(event, dims, json_integer(shape.dims[axis]));
    event_value(event, key, dims);
}

static Event result_event(const Engine *engine, const Checkpoint *checkpoint, const char *path,
                          int64_t bytes) {
    Event event = event_new("export");
    event_text(&event, "checkpoint", checkpoint->stored.file.path);
    event_text(&event, "path", path);
    event_integer(&event, "bytes", bytes);
    event_integer(&event, "opset", ONNX_OPSET);
    event_integer(&event, "parameters", engine->model.parameter_values);
    add_shape(&event, "input", engine->input);
    add_shape(&event, "output", engine->model.output);
    return event;
}

static void show_port(FILE *out, const json_t *fields, const char *name) {
    const json_t *dims = json_object_get(fields, name);
    fprintf(out, ", %s Nx", name);
    for (size_t axis = 0; axis < json_array_size(dims); axis++)
        fprintf(out, "%s%d", axis ? "x" : "", (int)json_integer_value(json_array_get(dims, axis)));
}

static void show_result(Sink *sink, const json_t *fields) {
    print_plain(sink->stream, field_text(fields, "checkpoint"));
    fputs(" is now ", sink->stream);
    print_plain(sink->stream, field_text(fields, "path"));
    fprintf(sink->stream, ": %s", format_bytes(field_integer(fields, "bytes")).text);
    show_port(sink->stream, fields, "input");
    show_port(sink->stream, fields, "output");
    fputc('\n', sink->stream);
}

static bool run_export(Invocation *invocation) {
    const char *path = invocation->operands[1];
    if (!ends_with(path, ".onnx")) // which also saves a checkpoint from being overwritten by a slip
        return refuse("expected a file name that ends in .onnx, but found '%.200s'", path);
    Job job = {0};
    Checkpoint checkpoint = {0};
    int64_t bytes = 0;
    bool ok = checkpoint_open(invocation->pool, &checkpoint, invocation->operands[0], false) &&
              build_model(&job, invocation, &checkpoint) &&
              onnx_export(&job.engine, &checkpoint, path, &bytes) &&
              command_report(invocation, result_event(&job.engine, &checkpoint, path, bytes), show_result);
    checkpoint_close(&checkpoint);
    job_close(&job);
    return ok;
}

const Command export_command = {
    .name = "export",
    .operands = "CHECKPOINT FILE.onnx",
    .summary = "write a trained model as ONNX",
    .fewest_operands = 2,
    .most_operands = 2,
    .details =
        "CHECKPOINT is a file or a run folder (its best checkpoint, or else its last).\n"
        "The ONNX model takes `input` (normalised, NCHW for images, any batch size) and gives `output`,\n"
        "the logits. Its metadata holds the classes and the preprocessing.",
    .heeds = MODEL_KEYS,
    .run = run_export,
};
