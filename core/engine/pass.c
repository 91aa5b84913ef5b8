#include "core/engine/pass.h"

#include "core/engine/exchanges.h"
#include "core/engine/image_input.h"
#include "core/engine/padded_logits.h"
#include "core/engine/rank_sums.h"
#include "core/engine/test_views.h"
#include "core/ops/batch_norm.h"
#include "core/ops/input.h"

int64_t confusion_offset(const Heads *heads, int head) {
    int64_t offset = SCALER_OFFSET + TENSOR_ALIGNMENT;
    for (const Head *own = heads->items; own < heads->items + head; own++)
        if (head_has_confusion(own))
            offset += (int64_t)head_width(own) * head_width(own) * (int64_t)sizeof(int64_t);
    return offset;
}

// A value of this type for each sample.
static Tensor *per_sample(Pass *pass, DType dtype, int64_t offset) {
    return graph_tensor(&pass->graph, (Tensor){.shape = DIMS(pass->kind.samples),
                                               .dtype = dtype,
                                               .storage = STORAGE_BATCH,
                                               .offset = offset});
}

// A field as the loader wrote it.
static Tensor *loaded(const PassSetting *setting, Pass *pass, int index) {
    const Field *field = &pass->kind.schema->fields[index];
    Tensor description = {.shape = field->shape,
                          .dtype = field->dtype,
                          .storage = STORAGE_BATCH,
                          .offset = setting->layout->fields[index]};
    description.shape.dims[0] = pass->kind.samples;
    if (field->longest && pass->kind.time)
        description.shape.dims[1] = pass->kind.time;
    return graph_tensor(&pass->graph, description);
}

// An input as the model wants it. Floats that need no change are read where the loader put them.
static Tensor *add_input(const PassSetting *setting, Pass *pass, int index, int view) {
    const Network *network = setting->network;
    const Field *field = &pass->kind.schema->fields[index];
    const DType dtype = model_takes_raw(&network->model, network_input(network, index))
                            ? DTYPE_F32
                            : activation_dtype(setting->backend);
    const bool is_image = field->shape.rank == 4;
    if (is_image && pass->kind.training && augmentation_is_on(&network->blueprint.augmentation))
        return add_training_images(&pass->graph, (TrainingImages){network, setting->layout, field, index,
                                                                  pass->kind.samples, dtype});
    Tensor *raw = loaded(setting, pass, index);
    if (!raw || field->dtype == DTYPE_I32)
        return raw;
    InputAttributes input = {.planar = field_is_planar(field)};
    if (is_image)
        input.view = test_view(network, view);
    if (field->dtype == dtype && !input.planar && !view_moves(&input.view) &&
        !network->blueprint.schema->fields[index].codec.scale.count)
        return raw;
    const Op op = {.type = &input_op,
                   .attributes = &input,
                   .in = {raw, network_add_scaling(network, &pass->graph, index, field->dtype)},
                   .output_dtype = dtype,
                   .training = pass->kind.training,
                   .layer = "input"};
    return op.in[INPUT_SCALING] ? graph_apply(&pass->graph, op, sizeof input) : NULL;
}

// Frozen layers get no gradients, and their batch norms use the running statistics and leave them alone.
static void freeze(const Network *network, Graph *graph, int first_op) {
    for (int id = 0; id < graph->tensor_count; id++)
        graph->tensors[id]->trainable = network_trains(network, true, graph->tensors[id]);
    for (Op *op = graph->ops + first_op; op < graph->ops + graph->op_count; op++)
        if (op->type == &batch_norm_op && starts_frozen(network, op->in[NORM_BIAS])) {
            op->training = false;
            op->out[NORM_SAVED] = NULL;
        }
}

// The inputs and the model, on one view of the samples, of which 0 is the plain one.
static bool add_model(const PassSetting *setting, Pass *pass, int view, Tensor **outputs) {
    const Model *model = &setting->network->model;
    Tensor **counterparts = POOL_NEW(pass->graph.pool, Tensor *, model->graph.tensor_count);
    if (!counterparts)
        return false;
    for (int i = 0; i < model->input_count; i++)
        if (!(counterparts[network_input(setting->network, i)->id] = add_input(setting, pass, i, view)))
            return false;
    if (model->lengths &&
        !(counterparts[model->lengths->id] = per_sample(pass, DTYPE_I32, setting->layout->lengths)))
        return false;
    const int first_op = pass->graph.op_count;
    if (!graph_instantiate(&pass->graph, &model->graph, pass->kind.training, counterparts))
        return false;
    if (pass->kind.frozen)
        freeze(setting->network, &pass->graph, first_op);
    for (int i = 0; i < model->graph.output_count; i++)
        outputs[i] = counterparts[model->graph.outputs[i]->id];
    return true;
}

static bool add_views(const PassSetting *setting, Pass *pass) {
    Tensor *outputs[MOST_OUTPUTS] = {0};
    for (int view = 0; view < test_view_count(setting->network); view++)
        if (!add_model(setting, pass, view, outputs) ||
            !test_views_add(setting->network, &pass->graph, view, outputs, pass->outputs))
            return false;
    return test_views_average(setting->network, &pass->graph, pass->outputs);
}

static const Tensor loss_scaler = {
    .shape = DIMS(SCALER_COUNT), .storage = STORAGE_METRICS, .offset = SCALER_OFFSET};

// The optional operands of head number `index`. A rank of 0 leaves one out.
static void describe_loss(const PassSetting *setting, const PassKind *kind, int index, Tensor *in) {
    const Network *network = setting->network;
    const Head *head = &network->heads.items[index];
    const int width = head_width(head);
    in[LOSS_SUMS] = (Tensor){.shape = DIMS(SUM_COUNT),
                             .dtype = DTYPE_F64,
                             .storage = STORAGE_METRICS,
                             .offset = index * (int64_t)sizeof(double[SUM_COUNT])};
    if (head_type(head)->target == TARGET_NUMBERS)
        in[LOSS_SCALING] = (Tensor){
            .shape = DIMS(2, width), .storage = STORAGE_CONSTANTS, .offset = network->output_scalings[index]};
    if (head_has_confusion(head) && !kind->training)
        in[LOSS_CONFUSION] = (Tensor){.shape = DIMS(width, width),
                                      .dtype = DTYPE_I64,
                                      .storage = STORAGE_METRICS,
                                      .offset = confusion_offset(&network->heads, index)};
    if (kind->training && scales_loss(setting->backend))
        in[LOSS_SCALER] = loss_scaler;
    if (kind->schema->has_weight)
        in[LOSS_SAMPLE_WEIGHTS] = (Tensor){.shape = DIMS(kind->samples),
                                           .storage = STORAGE_BATCH,
                                           .offset = setting->layout->fields[schema_weight(kind->schema)]};
    if (head->class_weights)
        in[LOSS_CLASS_WEIGHTS] = (Tensor){
            .shape = DIMS(width), .storage = STORAGE_CONSTANTS, .offset = network->class_weights[index]};
}

static Tensor *loaded_fractions(const PassSetting *setting, Pass *pass, const Head *head) {
    return graph_tensor(&pass->graph, (Tensor){.shape = DIMS(pass->kind.samples, head_width(head)),
                                               .storage = STORAGE_BATCH,
                                               .offset = setting->layout->fractions[head->target]});
}

// The same op on views of one sample, so that no loss needs a second form for this.
static bool add_sample_loss(const PassSetting *setting, Pass *pass, Op op, int index, int sample) {
    static const int slots[] = {LOSS_OUTPUTS, LOSS_TARGETS};
    const Heads *heads = &setting->network->heads;
    for (int i = 0; i < COUNT_OF(slots); i++) {
        Tensor *all = op.in[slots[i]];
        Shape one = all->shape;
        one.dims[0] = 1;
        op.in[slots[i]] = graph_view(&pass->graph, tensor_owner(all), one,
                                     all->within + sample * tensor_bytes(all) / pass->kind.samples);
        if (!op.in[slots[i]])
            return false;
    }
    Tensor sums = *op.in[LOSS_SUMS];
    sums.offset = sample_sums_offset(heads, sample) + index * tensor_bytes(&sums);
    op.in[LOSS_SAMPLE_WEIGHTS] = NULL;
    if (head_has_confusion(&heads->items[index]))
        op.in[LOSS_CONFUSION] = NULL;
    return (op.in[LOSS_SUMS] = graph_tensor(&pass->graph, sums)) && graph_add(&pass->graph, op);
}

static bool add_loss(const PassSetting *setting, Pass *pass, int index, Seed *seed) {
    const Head *head = &setting->network->heads.items[index];
    const bool is_mixed = setting->layout->fractions[head->target] != 0;
    Op op = {.type = head_op(head, pass->kind.schema->has_weight || is_mixed),
             .attributes = &head->attributes,
             .in = {pass->outputs[index],
                    is_mixed ? loaded_fractions(setting, pass, head)
                             : loaded(setting, pass, pass->kind.schema->inputs + head->target)},
             .training = pass->kind.training,
             .layer = "loss"};
    Tensor in[OP_OWN_INPUTS] = {0};
    describe_loss(setting, &pass->kind, index, in);
    for (int slot = LOSS_SUMS; slot < OP_OWN_INPUTS; slot++)
        if (in[slot].shape.rank && !(op.in[slot] = graph_tensor(&pass->graph, in[slot])))
            return false;
    const Op *added = op.in[LOSS_TARGETS] ? graph_add(&pass->graph, op) : NULL;
    *seed = (Seed){.output = pass->outputs[index], .gradient = added ? added->out[0] : NULL};
    pass->targets[index] = op.in[LOSS_TARGETS];
    bool ok = added != NULL;
    for (int sample = 0; ok && setting->reviews && sample < pass->kind.samples; sample++)
        ok = add_sample_loss(setting, pass, op, index, sample);
    const bool is_read = !pass->kind.training && (setting->reviews || head_is_tallied(head));
    return ok && (!is_read || graph_add_output(&pass->graph, pass->outputs[index]));
}

// For average precision, which gains from every box that may be right.
static bool add_detections(const PassSetting *setting, Pass *pass) {
    const double least_score = 0.001;
    pass->detections = network_detect(setting->network, &pass->graph, pass->outputs[0], least_score);
    return pass->detections && graph_add_output(&pass->graph, pass->detections);
}

static bool add_update(const PassSetting *setting, Pass *pass) {
    const UpdateSetting update = {.network = setting->network,
                                  .backend = setting->backend,
                                  .optimizer = setting->schedule->optimizer,
                                  .bytes = setting->bytes,
                                  .shards = setting->shards,
                                  .frozen = pass->kind.frozen};
    Graph *graph = &pass->graph;
    Tensor *scaler = NULL;
    if (scales_loss(setting->backend) && !(scaler = graph_tensor(graph, loss_scaler)))
        return false;
    // Each rank pads its sequences to its own time.
    const ExchangeAttributes sums = {.clears = pass->kind.samples == 0,
                                     .kind = EXCHANGE_SUM,
                                     .unpaired = schema_longest(pass->kind.schema) > 0};
    return (setting->ranks == 1 || setting->shards.mode || add_rank_sums(graph, &update, sums)) &&
           update_add(graph, &update, scaler);
}

bool pass_build(const PassSetting *setting, Pass *pass) {
    const Backend *backend = setting->backend;
    const int outputs = setting->network->model.graph.output_count;
    Graph *graph = &pass->graph;
    Seed seeds[MOST_OUTPUTS];
    if (pass->kind.samples == 0)
        return add_update(setting, pass);
    if (!(setting->averages_views ? add_views(setting, pass) : add_model(setting, pass, 0, pass->outputs)))
        return false;
    if (network_finds_boxes(setting->network) && !pass->kind.training && !setting->predicts &&
        !add_detections(setting, pass))
        return false;
    for (int i = 0; i < outputs; i++)
        if (!(setting->predicts ? graph_add_output(graph, pass->outputs[i])
                                : add_loss(setting, pass, i, &seeds[i])))
            return false;
    // A GPU multiplies faster than it sums the gradients of common words. Shards need the same ops at every
    // size.
    if (backend->gpu < 0 && !setting->shards.mode && !graph_tabulate_words(graph))
        return false;
    if (setting->predicts)
        return true;
    // Under SHARD_ALL, a pass makes its gradients afresh, and only their shares add up.
    const bool accumulates = pass->kind.accumulates && setting->shards.mode != SHARD_ALL;
    if (pass->kind.training && !graph_differentiate(graph, seeds, outputs, accumulates))
        return false;
    for (int i = 0; backend->accelerates[backend->precision] && i < outputs; i++)
        if (!graph_pad_logits(graph, pass->outputs[i]))
            return false;
    return (!setting->shards.mode || add_barrier(graph)) &&
           (!pass->kind.updates || add_update(setting, pass));
}
