#include "core/ops/dense.h"

#include "core/layers/layer.h"

typedef struct {
    int units;
    bool bias;
} Dense;

static const Option options[] = {
    {OPTION(Dense, units, read_int), NULL, "the number of outputs", .required = true, .min = 1},
    {OPTION(Dense, bias, read_bool), "true", "add a learned offset"},
    {0},
};

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const Dense *dense = settings;
    if (x->shape.rank == 4) {
        refuse("needs a vector, but gets an image of %s; put flatten or global_avg_pool before it",
               format_sample(x->shape).text);
        return NULL;
    }
    return layer_apply_linear(layer, (Op){&dense_op, .in = {x}}, 0,
                              (Shape)DIMS(dense->units, tensor_width(x)), dense->bias ? dense->units : 0);
}

const LayerType dense_layer = {"dense", "a fully connected layer on the last axis", options, sizeof(Dense),
                               build};
