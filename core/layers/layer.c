#include "core/layers/layer.h"

#include <string.h>

#include "core/ops/concat.h"
#include "core/ops/dense.h"
#include "core/ops/dropout.h"
#include "core/ops/recurrent.h"
#include "core/ops/reshape.h"

#define REGISTER(name) extern const LayerType name;
#include "generated/LayerType.h"
#undef REGISTER

const LayerType *const layer_types[] = {
#define REGISTER(name) &(name),
#include "generated/LayerType.h"
    NULL,
};

// Two sequences may be as long in the model, and yet differ in a pass.
static bool check_same_steps(const Op *op) {
    const Tensor *other = op->type->joins ? op->in[1] : op->in[OP_ADDEND];
    return !other || other->shape.rank != 3 || other->follows_tokens == op->in[0]->follows_tokens ||
           refuse(
               "cannot join a text, whose length varies, with a sequence of a fixed length; pool them first");
}

static bool holds_states(const Graph *graph, const Tensor *tensor) {
    const Op *op = graph_producer(graph, tensor);
    return op &&
           (op->type == &lstm_op || op->type == &gru_op ||
            (op->type == &dropout_op && holds_states(graph, op->in[0])) ||
            (op->type == &concat_op && holds_states(graph, op->in[0]) && holds_states(graph, op->in[1])));
}

Tensor *layer_apply(Layer *layer, Op op, size_t attribute_bytes) {
    const Tensor *x = op.in[0];
    if (!x || !check_same_steps(&op))
        return NULL;
    DenseAttributes hints;
    if (op.type == &dense_op) {
        hints = (DenseAttributes){layer_is_padded(layer, x), holds_states(&layer->model->graph, x)};
        op.attributes = &hints;
        attribute_bytes = sizeof hints;
        op.in[DENSE_LENGTHS] = hints.padded ? layer->model->lengths : NULL;
    }
    const bool follows_tokens = x->follows_tokens || x->dtype == DTYPE_I32;
    for (int i = 0; i < OP_INPUTS && !follows_tokens; i++)
        op.in[i] = op.in[i] == layer->model->lengths ? NULL : op.in[i];
    op.layer = layer->name;
    Tensor *y = graph_apply(&layer->model->graph, op, attribute_bytes);
    if (y)
        y->follows_tokens = follows_tokens && y->shape.rank > 2;
    return y;
}

Tensor *layer_reshape(Layer *layer, Tensor *x, Shape shape) {
    return x && shape_equal(x->shape, shape)
               ? x
               : layer_apply(layer, (Op){&reshape_op, &shape, {x}}, sizeof shape);
}

// A matrix or a bias has room for rows of zeros, so that a GPU can pad the product that it is in. Every
// parameter, and each rank's share of it, starts at a multiple of 8 values, which is 16 bytes in any type.
static int64_t room_for(const Model *model, Shape shape) {
    const int rows = shape.dims[0];
    return round_up(shape_count(shape) / rows * (shape.rank <= 2 ? padded_rows(rows) : rows),
                    8 * max64(model->shares, 1));
}

// A large parameter starts on a whole cache line of a GPU, and the one before it takes the gap.
static void align_parameter(Model *model, int64_t count) {
    enum { LARGE = 4096, LINE_VALUES = 64 };
    int64_t *end = &model->values[STORAGE_PARAMETERS],
            gap = count < LARGE ? 0 : round_up(*end, LINE_VALUES * max64(model->shares, 1)) - *end;
    *end += gap;
    for (int i = model->parameter_count - 1; gap && i >= 0; i--)
        if (model->parameters[i].tensor->storage == STORAGE_PARAMETERS) {
            model->parameters[i].room += gap;
            return;
        }
}

static Tensor *shared_parameter(Layer *layer, const char *suffix, Shape shape) {
    Model *model = layer->model;
    const char *name = pool_format(model->graph.pool, "%s.%s", layer->owner, suffix);
    const Parameter *found = model->parameters, *end = found + model->parameter_count;
    while (name && found < end && strcmp(found->name, name) != 0)
        found++;
    if (!name)
        return NULL;
    if (found == end) {
        Suggestion suggestion = {.given = layer->owner};
        for (const LayerSummary *other = model->layers; other < model->layers + model->layer_count; other++)
            if (other->parameters)
                suggestion_offer(&suggestion, other->name);
        refuse("share: no layer before it has the weights '%.200s'", name);
        suggestion_append(&suggestion);
        return NULL;
    }
    if (!shape_equal(found->tensor->shape, shape)) {
        refuse("share: '%.200s' is %s, but this needs %s", name,
               format_shape(shape_in_pytorch(found->tensor->shape)).text,
               format_shape(shape_in_pytorch(shape)).text);
        return NULL;
    }
    model->shared_count++;
    return found->tensor;
}

Tensor *layer_parameter(Layer *layer, const char *suffix, Storage storage, Shape shape, Init init,
                        int64_t fan_in) {
    Model *model = layer->model;
    Pool *pool = model->graph.pool;
    const bool is_parameter = storage == STORAGE_PARAMETERS;
    if (layer->owner)
        return shared_parameter(layer, suffix, shape);
    if (is_parameter)
        align_parameter(model, shape_count(shape));
    Tensor description = {.shape = shape,
                          .trainable = is_parameter && layer->lr_scale > 0,
                          .storage = storage,
                          .offset = model->values[storage] * (int64_t)sizeof(float)};
    Parameter parameter = {.name = pool_format(pool, "%s.%s", layer->name, suffix),
                           .tensor = graph_tensor(&model->graph, description),
                           .init = init,
                           .fan_in = fan_in,
                           .lr_scale = layer->lr_scale,
                           .room = is_parameter ? room_for(model, shape) : shape_count(shape)};
    if (!parameter.name || !parameter.tensor ||
        !POOL_APPEND(pool, model->parameters, model->parameter_count, parameter))
        return NULL;
    model->values[storage] += parameter.room;
    model->parameter_values += is_parameter ? shape_count(shape) : 0;
    return parameter.tensor;
}

Tensor *layer_carried(Layer *layer, Shape shape) {
    Model *model = layer->model;
    const Tensor state = {shape, .storage = STORAGE_CARRIED,
                          .offset = model->values[STORAGE_CARRIED] * (int64_t)sizeof(float)};
    model->values[STORAGE_CARRIED] += tensor_count(&state);
    return graph_tensor(&model->graph, state);
}

static bool check_whitening(const Layer *layer, const Tensor *x, Shape weight) {
    enum { LARGEST_PATCH = 256 };
    int64_t patch = shape_count(weight) / weight.dims[0];
    if (layer->model->graph.op_count > 0 || x->shape.rank != 4 || weight.dims[3] != tensor_width(x))
        return refuse("init: whiten is for a first convolution without groups, which sees the data itself");
    return (patch <= LARGEST_PATCH && weight.dims[0] <= 2 * patch) ||
           refuse("init: whiten takes patches of up to %d values and two filters for each, but this has %d "
                  "and %d filters",
                  LARGEST_PATCH, (int)patch, weight.dims[0]);
}

Tensor *layer_apply_linear(Layer *layer, Op op, size_t attribute_bytes, Shape weight, int biases) {
    if (!op.in[LINEAR_X] || !shape_check_size(weight) ||
        (layer->init.scheme == INIT_WHITEN && !layer->owner &&
         !check_whitening(layer, op.in[LINEAR_X], weight)))
        return NULL;
    int64_t fan_in = shape_count(weight) / weight.dims[0];

    op.in[LINEAR_WEIGHT] = layer_parameter(layer, "weight", STORAGE_PARAMETERS, weight, layer->init, fan_in);
    if (op.in[LINEAR_WEIGHT] && biases)
        op.in[LINEAR_BIAS] = layer_parameter(layer, "bias", STORAGE_PARAMETERS, (Shape)DIMS(biases),
                                             layer_bias_init(layer), fan_in);
    return op.in[biases ? LINEAR_BIAS : LINEAR_WEIGHT] ? layer_apply(layer, op, attribute_bytes) : NULL;
}

Tensor *layer_project(Layer *layer, Tensor *x, int units, const char *weight, const char *bias,
                      InitScheme usual) {
    if (!x || !shape_check_size((Shape)DIMS(units, tensor_width(x))))
        return NULL;
    const int width = tensor_width(x);
    Init init = layer_init_or(layer, (Init){usual});
    Op op = {&dense_op, .in = {x}};
    op.in[LINEAR_WEIGHT] =
        layer_parameter(layer, weight, STORAGE_PARAMETERS, (Shape)DIMS(units, width), init, width);
    if (op.in[LINEAR_WEIGHT] && bias)
        op.in[LINEAR_BIAS] =
            layer_parameter(layer, bias, STORAGE_PARAMETERS, (Shape)DIMS(units), (Init){INIT_ZEROS}, width);
    return op.in[bias ? LINEAR_BIAS : LINEAR_WEIGHT] ? layer_apply(layer, op, 0) : NULL;
}

bool layer_scale_init(const Layer *layer, bool has_scale, Init *init) {
    bool zeroed = layer->own_init && layer->init.scheme != INIT_DEFAULT;
    *init = (Init){zeroed ? INIT_ZEROS : INIT_ONES};
    return !zeroed || (layer->init.scheme == INIT_ZEROS && has_scale) ||
           refuse("the only init that a norm takes is zeros, for its scale");
}

bool layer_refuse_whitening(const Layer *layer) {
    return layer->init.scheme != INIT_WHITEN || refuse("init: whiten is for a first convolution");
}

bool layer_may_look_ahead(const Layer *layer, const char *reason) {
    return !layer->model->predicts_next ||
           refuse("a language model must not see ahead to what it predicts, but %s", reason);
}

bool layer_expect_image(const Tensor *x) {
    if (x->shape.rank == 3)
        return refuse(
            "needs an image, but gets a sequence of %s; if the data is grey images, set data.layout",
            format_sample(x->shape).text);
    return x->shape.rank == 4 || refuse("needs an image, but gets a vector of %d", tensor_width(x));
}

bool layer_expect_sequence(const Tensor *x) {
    return x->shape.rank == 3 ||
           refuse("needs a sequence, but gets %s of %s", x->shape.rank == 4 ? "an image" : "a vector",
                  format_sample(x->shape).text);
}
