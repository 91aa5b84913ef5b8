#include <string.h>

#include "cmd/check/data.h"
#include "cmd/check/profile.h"
#include "cmd/check/samples.h"
#include "cmd/device.h"
#include "cmd/job.h"
#include "cmd/start.h"
#include "core/base/notice.h"
#include "core/loader/reader.h"
#include "core/report/terminal.h"
#include "core/store/checkpoint.h"
#include "core/train/memory_advice.h"

enum { DATA, PAGE, PROFILE };

// What the backend chose for each layer's forward op in a training pass.
static json_t *algorithms_by_layer(Event *event, const Program *program) {
    json_t *algorithms = json_object();
    for (const Call *call = program->list.calls + program->list.count - 1; call >= program->list.calls;
         call--)
        for (const Op *op = call->op; op < call->op + call->op_count; op++)
            if (op->type->flops)
                event->broken |=
                    json_object_set_new(algorithms, op->layer, json_string(call->algorithm)) != 0;
    return algorithms;
}

// Beside the tensors: the program with its libraries, and what the loaders hold.
static int64_t host_overhead(const TrainingPlan *plan) {
    const Source *source = plan->train.split->source;
    return (16 << 20) +
           min64(READER_BYTES, source->count * schema_bytes(&source->schema, source->schema.inputs));
}

static Event check_event(const Engine *engine, const TrainingPlan *plan) {
    const Model *model = &engine->network.model;
    const Schema *schema = &plan->dataset->schema;
    const Pass *pass = engine->passes[0];
    Event event = event_new("check");
    json_t *layers = json_array(), *algorithms = algorithms_by_layer(&event, &pass->program);
    double pass_flops = 0;
    for (const LayerSummary *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        event_append(&event, layers,
                     json_pack("{s:s, s:s, s:o, s:I, s:I, s:O?}", "name", layer->name, "type", layer->word,
                               "shape", shape_to_json(layer->output), "parameters",
                               (json_int_t)layer->parameters, "flops", (json_int_t)layer->flops, "algorithm",
                               json_object_get(algorithms, layer->name)));
    }
    json_decref(algorithms);
    json_t *inputs = json_object();
    for (const Field *input = schema->fields; input < schema->fields + schema->inputs; input++)
        inputs =
            json_with_key(inputs, schema->inputs > 1 ? input->name : SOLE_INPUT, shape_to_json(input->shape));
    for (const Op *op = pass->graph.ops; op < pass->graph.ops + pass->graph.op_count; op++)
        pass_flops += op_flops(op);
    if (pass->kind.time) // as `flops`, for a text that fills the context
        pass_flops *= (double)field_width(&schema->fields[schema_tokens(schema)]) / pass->kind.time;
    event_text(&event, "device", engine->backend->name);
    event_text(&event, "precision", precision_names[engine->backend->precision]);
    event_integer(&event, "parameters", model->parameter_values);
    event_integer(&event, "memory_bytes", engine_bytes(engine));
    if (engine->backend->gpu < 0)
        event_integer(&event, "process_bytes", host_overhead(plan) + engine_bytes(engine));
    event_integer(&event, "activation_bytes", engine->bytes[STORAGE_ARENA]);
    event_integer(&event, "recompute_saved_bytes", pass->saved_bytes);
    event_real(&event, "recompute_extra_work", pass->extra_work);
    event_text(&event, "shard", sharding_names[engine->shards.mode]);
    event_integer(&event, "flops", (int64_t)network_forward_flops(&engine->network));
    event_integer(&event, "training_flops", (int64_t)(pass_flops / pass->kind.samples));
    event_integer(&event, "train_samples", plan->dataset->train.count);
    event_integer(&event, "val_samples", plan->dataset->val.count);
    event_integer(&event, "batch_size", plan->settings->batch_size);
    event_integer(&event, "micro_batch", batching_micro_batch(&plan->train.batching));
    event_integer(&event, "parts", max64(1, pass->parts.count));
    event_integer(&event, "ranks", ranks_count(engine->ranks));
    event_value(&event, "input", shape_to_json(schema->fields->shape));
    event_value(&event, "inputs", inputs);
    event_value(&event, "layers", layers);
    return event;
}

static ShortText shape_text(const json_t *sizes) {
    Shape shape = {(int)json_array_size(sizes)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = (int)json_integer_value(json_array_get(sizes, (size_t)axis));
    return format_shape(shape);
}

static void show_check(Sink *sink, const json_t *fields) {
    FILE *out = sink->stream;
    const json_t *layers = json_object_get(fields, "layers");
    int width = (int)strlen("layer");
    for (size_t i = 0; i < json_array_size(layers); i++)
        width = (int)max64(width, (int64_t)strlen(json_text_at(json_array_get(layers, i), "name")));
    fprintf(out, "%-*s %12s %12s %14s  algorithm\n", width, "layer", "output", "parameters", "FLOPs");
    const char *input = NULL;
    const json_t *shape = NULL;
    json_object_foreach(json_object_get(fields, "inputs"), input, shape) {
        print_padded(out, input, width);
        fprintf(out, " %12s\n", shape_text(shape).text);
    }
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        print_padded(out, json_text_at(layer, "name"), width);
        fprintf(out, " %12s", shape_text(json_object_get(layer, "shape")).text);
        const int64_t parameters = json_integer_at(layer, "parameters");
        if (parameters || json_integer_at(layer, "flops"))
            fprintf(out, " %12s", parameters ? format_count(parameters).text : "");
        if (json_integer_at(layer, "flops"))
            fprintf(out, " %14s  %s", format_count_at(layer, "flops").text, json_text_at(layer, "algorithm"));
        fputc('\n', out);
    }
    fprintf(out, "\nparameters  %s\n", format_count_at(fields, "parameters").text);
    fprintf(out, "FLOPs       %s a sample forward, ", format_count_at(fields, "flops").text);
    fprintf(out, "%s to train on it\n", format_count_at(fields, "training_flops").text);
    fprintf(out, "memory      %s on %s at a batch of %s, %s of it for activations\n",
            format_bytes_at(fields, "memory_bytes").text, json_text_at(fields, "device"),
            format_count_at(fields, "batch_size").text, format_bytes_at(fields, "activation_bytes").text);
    if (json_integer_at(fields, "micro_batch") < json_integer_at(fields, "batch_size"))
        fprintf(out, "            in passes of up to %s samples\n",
                format_count_at(fields, "micro_batch").text);
    if (json_integer_at(fields, "parts") > 1)
        fprintf(out, "            in %d parts, which the threads run side by side\n",
                (int)json_integer_at(fields, "parts"));
    if (json_real_at(fields, "recompute_extra_work") > 0)
        fprintf(out, "            recompute saves %s, for about %s more work\n",
                format_bytes(max64(0, json_integer_at(fields, "recompute_saved_bytes"))).text,
                format_percent(json_real_at(fields, "recompute_extra_work")).text);
    if (strcmp(json_text_at(fields, "shard"), sharding_names[SHARD_OFF]) != 0)
        fprintf(out, "            on each of %s devices, with shard: %s\n",
                format_count_at(fields, "ranks").text, json_text_at(fields, "shard"));
    if (json_integer_at(fields, "process_bytes"))
        fprintf(out, "            about %s for the whole process\n",
                format_bytes_at(fields, "process_bytes").text);
    fprintf(out, "samples     %s for training, %s for validation\n",
            format_count_at(fields, "train_samples").text, format_count_at(fields, "val_samples").text);
}

// Trials take seconds on the GPU, so only a profile has them.
static bool tune_for_profile(Job *job, TrainingPlan *plan) {
    return engine_bytes(&job->engine) > engine_budget(&job->engine) ||
           (job_allow_tuning(job) && training_tune(&job->engine, plan, NULL));
}

static bool plan_job(Job *job, Start *start, TrainingPlan *plan) {
    if (!start_open(start, job, false) || !job_choose_model(job, start->checkpoint.architecture))
        return false;
    return (job->data.inspects ? data_open_for_training : data_open_shapes)(&job->data) &&
           job_build_for_training(job) &&
           training_plan(&job->engine, &job->settings, &job->data.dataset, plan) &&
           job_open_device(job, NULL, NULL) && training_compile(&job->engine, plan, true, 0) &&
           start_check(start, job);
}

// A config may be meant for a larger machine than this one, but not for more than its own limit.
static bool check_memory(Engine *engine, const TrainingPlan *plan) {
    if (training_check_fits(engine, plan))
        return true;
    if (engine->memory_limit && engine_bytes(engine) > engine->memory_limit)
        return false;
    note("a run here would be refused: %s", error_last()->message);
    return true;
}

// Every device makes the same samples, so the CPU does.
static bool write_page(const Invocation *invocation, const Job *job, const TrainingPlan *plan) {
    Backend *cpu = device_open_cpu(&job->settings, NULL, NULL);
    const bool ok = cpu && write_sample_page(invocation->flags[PAGE], invocation->operands[0],
                                             &job->engine.network, plan, cpu);
    if (cpu)
        cpu->close(cpu);
    if (ok)
        note("wrote %s", invocation->flags[PAGE]);
    return ok;
}

static bool check(Invocation *invocation) {
    Job job = {0};
    Start start = {0};
    TrainingPlan plan;
    if (invocation->flags[PAGE] && !ends_with(invocation->flags[PAGE], ".html"))
        return refuse("--page: the name must end in .html, so that no other kind of file is replaced");
    bool ok = job_read(&job, invocation, job_load_config(invocation->pool, invocation->operands[0]));
    job.data.inspects = invocation->flags[DATA] || invocation->flags[PAGE];
    int listed = ok && job.settings.device->kind == NODE_LIST ? job.settings.device->count : 1;
    Ranks first_of_listed = {.count = listed, .local_count = listed, .core_sharers = listed};
    job.engine.ranks = &first_of_listed;
    ok = ok && plan_job(&job, &start, &plan) &&
         (!invocation->flags[PROFILE] || tune_for_profile(&job, &plan)) &&
         command_report(invocation, check_event(&job.engine, &plan), show_check) &&
         check_memory(&job.engine, &plan) &&
         (!invocation->flags[PROFILE] || report_profile(invocation, &job.engine, &plan)) &&
         (!job.data.inspects || report_data(invocation, &job.data)) &&
         (!invocation->flags[PAGE] || write_page(invocation, &job, &plan));
    start_close(&start);
    job_close(&job);
    return ok;
}

const Command check_command = {
    .name = "check",
    .operands = "CONFIG",
    .summary = "show a config's layers, shapes, parameters, FLOPs and memory",
    .fewest_operands = 1,
    .most_operands = 1,
    .flags = {[DATA] = {"--data", NULL,
                        "also read all the data, and report its classes, columns and problems"},
              [PAGE] = {"--page", "FILE",
                        "as --data, and write an HTML page of images as training sees them"},
              [PROFILE] = {"--profile", NULL,
                           "also time each layer of a training step, and on a GPU each tuned kernel"}},
    .details = "Plans the run in CONFIG without starting it. It downloads only the config.json of\n"
               "model: auto, and CIFAR and MNIST with --data.",
    .run = check,
};
