#include "core/train/pass.h"

#include "core/ops/batch_norm.h"
#include "core/train/buckets.h"
#include "core/train/optimizer.h"
#include "core/train/padded_logits.h"
#include "core/train/views.h"

// The batch as the model wants it. Floats that need no change are read where the loader put them.
static Tensor *add_input(const Engine *engine, Pass *pass, PassLayout layout, int view) {
    const SampleFormat *format = &pass->kind.split->source->format;
    Tensor description = {format->shape, format->dtype, .storage = STORAGE_BATCH, .offset = layout.inputs};
    description.shape.dims[0] = pass->kind.samples;
    if (format->dtype == DTYPE_I32) {
        description.shape.dims[1] = pass->kind.time ? pass->kind.time : description.shape.dims[1];
        return graph_tensor(&pass->graph, description);
    }
    int channels = tensor_width(&description);
    InputAttributes input = {format->planar && channels > 1, engine->dataset->augmentation,
                             view_shift(engine, view), view % 2};
    if (engine->dataset->crops && !pass->kind.training) // a crop brings in more of the photo, not black
        input.augmentation.shift_mode = SHIFT_REFLECT;
    DType dtype = activation_dtype(engine->backend->precision);
    Tensor *raw = graph_tensor(&pass->graph, description);
    if (!raw || (format->dtype == dtype && !input.planar && !input_augments(&input, pass->kind.training) &&
                 !engine->dataset->preprocessing.inputs.count))
        return raw;
    int64_t offset = scaling_offset(engine, format->dtype == DTYPE_U8 ? SCALING_BYTES : SCALING_FLOATS);
    Tensor *scaling = graph_tensor(
        &pass->graph, (Tensor){DIMS(2, channels), .storage = STORAGE_CONSTANTS, .offset = offset});
    Op op = {&input_op,       &input, {raw, scaling}, .output_dtype = dtype, .training = pass->kind.training,
             .layer = "input"};
    if (pass->kind.training && input.augmentation.flip == FLIP_ALTERNATE) {
        op.in[INPUT_FLIPS] =
            graph_tensor(&pass->graph, (Tensor){DIMS(pass->kind.samples), DTYPE_U8, .storage = STORAGE_BATCH,
                                                .offset = layout.flips});
        if (!op.in[INPUT_FLIPS])
            return NULL;
    }
    return scaling ? graph_apply(&pass->graph, op, sizeof input) : NULL;
}

static const Tensor loss_scaler = {DIMS(SCALER_COUNT), .storage = STORAGE_METRICS, .offset = SCALER_OFFSET};

static const Op *add_loss(const Engine *engine, Pass *pass, PassLayout layout, Tensor *outputs) {
    int width = tensor_width(outputs);
    bool classifies = engine->settings->loss.type == LOSS_CROSS_ENTROPY;
    Shape targets = outputs->shape;
    targets.rank -= classifies;
    Tensor inputs[OP_OWN_INPUTS] = {
        [LOSS_TARGETS] = {targets, classifies ? DTYPE_I32 : DTYPE_F32, .storage = STORAGE_BATCH,
                          .offset = layout.targets},
        [LOSS_METRICS] = {DIMS(METRIC_COUNT), DTYPE_F64, .storage = STORAGE_METRICS},
    };
    if (!classifies)
        inputs[LOSS_SCALING] = (Tensor){DIMS(2, width), .storage = STORAGE_CONSTANTS,
                                        .offset = scaling_offset(engine, SCALING_TARGETS)};
    if (engine->counts_confusion && !pass->kind.training)
        inputs[LOSS_CONFUSION] =
            (Tensor){DIMS(width, width), DTYPE_I64, .storage = STORAGE_METRICS, .offset = CONFUSION_OFFSET};
    if (pass->kind.training && engine_scales_loss(engine))
        inputs[LOSS_SCALER] = loss_scaler;
    Op op = {classifies ? &cross_entropy_op : &regression_op,
             &engine->settings->loss,
             {outputs},
             .training = pass->kind.training,
             .layer = "loss"};
    for (int slot = LOSS_TARGETS; slot < OP_OWN_INPUTS; slot++) {
        op.in[slot] = inputs[slot].shape.rank ? graph_tensor(&pass->graph, inputs[slot]) : NULL;
        if (inputs[slot].shape.rank && !op.in[slot])
            return NULL;
    }
    return graph_add(&pass->graph, op);
}

// Frozen layers get no gradients, and their batch norms use the running statistics and leave them alone.
static void freeze(const Engine *engine, Pass *pass, int first_op) {
    Graph *graph = &pass->graph;
    for (int id = 0; id < graph->tensor_count; id++)
        graph->tensors[id]->trainable = pass_trains(engine, pass->kind, graph->tensors[id]);
    for (Op *op = graph->ops + first_op; op < graph->ops + first_op + engine->first_thawed->first_op; op++)
        if (op->type == &batch_norm_op) {
            op->training = false;
            op->out[NORM_SAVED] = NULL;
        }
}

Tensor *pass_add_model(const Engine *engine, Pass *pass, PassLayout layout, int view) {
    const Model *model = &engine->model;
    Tensor **counterparts = POOL_NEW(pass->graph.pool, Tensor *, model->graph.tensor_count);
    if (!counterparts)
        return NULL;
    counterparts[engine->input->id] = add_input(engine, pass, layout, view);
    if (model->lengths && !(counterparts[model->lengths->id] = graph_tensor(
                                &pass->graph, (Tensor){DIMS(pass->kind.samples), DTYPE_I32,
                                                       .storage = STORAGE_BATCH, .offset = layout.lengths})))
        return NULL;
    int first_op = pass->graph.op_count;
    bool ok = counterparts[engine->input->id] &&
              graph_instantiate(&pass->graph, &model->graph, pass->kind.training, counterparts);
    if (ok && pass->kind.frozen)
        freeze(engine, pass, first_op);
    if (ok && engine->backend->gpu < 0) // a GPU multiplies faster than it sums the gradients of common words
        ok = graph_tabulate_words(&pass->graph);
    return ok ? counterparts[model->output->id] : NULL;
}

static bool add_update(const Engine *engine, Pass *pass) {
    Graph *graph = &pass->graph;
    Tensor *scaler = engine_scales_loss(engine) ? graph_tensor(graph, loss_scaler) : NULL;
    return (scaler || !engine_scales_loss(engine)) &&
           (ranks_count(engine->ranks) == 1 || buckets_add(graph, engine, pass->kind)) &&
           optimizer_add(graph, engine, pass->kind, scaler);
}

bool pass_build(const Engine *engine, Pass *pass, PassLayout layout) {
    if (pass->kind.samples == 0)
        return add_update(engine, pass);
    pass->outputs =
        engine->averages_views ? views_add(engine, pass, layout) : pass_add_model(engine, pass, layout, 0);
    if (!pass->outputs || engine->predicts)
        return pass->outputs && graph_add_output(&pass->graph, pass->outputs);
    const Backend *backend = engine->backend;
    const Op *loss = add_loss(engine, pass, layout, pass->outputs);
    if (!loss || (pass->kind.training &&
                  !graph_differentiate(&pass->graph, pass->outputs, loss->out[0], pass->kind.accumulates)))
        return false;
    return (!backend->accelerates[backend->precision] || graph_pad_logits(&pass->graph, pass->outputs)) &&
           (!pass->kind.updates || add_update(engine, pass));
}
