// Layers that give their input to any number of branches, and join the results.
#include "core/layers/layer.h"
#include "core/ops/concat.h"
#include "core/ops/multiply.h"

static const Option options[] = {
    {"branches", read_layers, 0, NULL, "lists of layers; [] is the identity", .required = true,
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
    int count = 0;
    Tensor **parts = layer_branches(layer, *(Node *const *)settings, x, &count);
    return parts ? (layer->type->variant == CONCAT ? concat : multiply)(layer, parts, count) : NULL;
}

const LayerType concat_layer = {
    "concat",          "joins the channels of its branches", options, sizeof(Node *), build, CONCAT,
    .has_layers = true};
const LayerType multiply_layer = {"multiply",
                                  "the product of its branches; a vector multiplies by channel",
                                  options,
                                  sizeof(Node *),
                                  build,
                                  MULTIPLY,
                                  .has_layers = true};
