// Layers that join results: those that `from` names, or those of branches that each get the input.
#include "core/layers/layer.h"
#include "core/ops/concat.h"
#include "core/ops/multiply.h"
#include "core/ops/pointwise.h"
#include "core/ops/weighted_part.h"

static const Option options[] = {
    {"branches", read_layers, 0, NULL, "lists of layers; [] is the identity. Or use from: [A, B]",
     .forms = FORM_BRANCHES},
    {0},
};

// Neighbours are joined in pairs, so that a value is copied once for each doubling of the branches.
static Tensor *concat(Layer *layer, Tensor **parts, int count) {
    for (int i = 1; i < count; i++) {
        Shape wanted = parts[0]->shape;
        wanted.dims[wanted.rank - 1] = tensor_width(parts[i]);
        if (!shape_equal(parts[i]->shape, wanted)) {
            refuse("cannot join branch 1's %s and branch %d's %s; only their channels may differ",
                   format_sample(parts[0]->shape).text, i + 1, format_sample(parts[i]->shape).text);
            return NULL;
        }
    }
    for (int apart = 1; apart < count; apart *= 2)
        for (int i = 0; i + apart < count; i += 2 * apart) {
            parts[i] = layer_apply(layer, (Op){&concat_op, .in = {parts[i], parts[i + apart]}}, 0);
            if (!parts[i])
                return NULL;
        }
    return parts[0];
}

static Tensor *multiply(Layer *layer, Tensor **parts, int count) {
    Tensor *product = parts[0];
    for (int i = 1; product && i < count; i++) {
        Tensor *a = product->shape.rank == 2 ? parts[i] : product, *b = a == product ? parts[i] : product;
        if (b->shape.rank == 2 ? tensor_width(a) != tensor_width(b) : !shape_equal(a->shape, b->shape)) {
            refuse("cannot multiply %s by branch %d's %s; they need the same shape, or one must be a vector "
                   "with a value for each channel of the other",
                   format_sample(product->shape).text, i + 1, format_sample(parts[i]->shape).text);
            return NULL;
        }
        product = layer_apply(layer, (Op){&multiply_op, .in = {a, b}}, 0);
    }
    return product;
}

enum { CONCAT, MULTIPLY };

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    Node *branches = *(Node *const *)settings;
    int count = layer->joined_count;
    if (!branches == !count) {
        refuse(branches ? "takes branches or a list in from, but not both"
                        : "'branches' is missing: lists of layers, where [] is the identity; or name the "
                          "results to join, as in from: [A, B]");
        return NULL;
    }
    Tensor **parts = branches ? layer_branches(layer, branches, x, &count) : layer->joined;
    return parts ? (layer->type->variant == CONCAT ? concat : multiply)(layer, parts, count) : NULL;
}

const LayerType concat_layer = {
    .word = "concat",
    .help = "joins the channels of its branches, or of the results in from",
    .options = options,
    .options_size = sizeof(Node *),
    .build = build,
    .variant = CONCAT,
    .has_layers = true,
    .joins = true,
};

const LayerType multiply_layer = {
    .word = "multiply",
    .help = "the product of its branches, or of the results in from; a vector multiplies by channel",
    .options = options,
    .options_size = sizeof(Node *),
    .build = build,
    .variant = MULTIPLY,
    .has_layers = true,
    .joins = true,
};

static const Option add_options[] = {
    {"weighted", read_bool, 0, "false", "learn a weight for each part; they are scaled to add up to 1"},
    {0},
};

static Tensor *build_add(Layer *layer, const void *settings, Tensor *x) {
    const int count = layer->joined_count;
    if (!count) {
        refuse("needs the results to add, as in from: [A, B]; residual adds two branches");
        return NULL;
    }
    Tensor *weights = NULL, *sum = NULL;
    if (*(const bool *)settings && !(weights = layer_parameter(layer, "weight", STORAGE_PARAMETERS,
                                                               (Shape)DIMS(count), (Init){INIT_ONES}, 1)))
        return NULL;
    for (int i = 0; i < count && (sum || i == 0); i++) {
        Tensor *part = layer->joined[i];
        if (!shape_equal(part->shape, x->shape)) {
            refuse("cannot add part 1's %s and part %d's %s; they need the same shape%s",
                   format_sample(x->shape).text, i + 1, format_sample(part->shape).text,
                   x->shape.rank == 4 && part->shape.rank == 4 && tensor_width(x) == tensor_width(part)
                       ? ". After an upsample, data.size must be a multiple of the model's largest stride, "
                         "such as 32 or 128"
                       : "");
            return NULL;
        }
        const WeightedPartAttributes which = {i};
        if (weights)
            part = layer_apply(layer, (Op){&weighted_part_op, &which, {part, weights}}, sizeof which);
        sum = sum ? layer_apply(layer, (Op){&pointwise_op, .in = {part, [OP_ADDEND] = sum}}, 0) : part;
    }
    return sum;
}

const LayerType add_layer = {
    .word = "add",
    .help = "the sum of the results in from",
    .options = add_options,
    .options_size = sizeof(bool),
    .build = build_add,
    .joins = true,
};
