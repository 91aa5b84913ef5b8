#include "core/ops/position_embedding.h"

#include "core/layers/layer.h"

typedef struct {
    int rows;
} Table;

static const Option position_options[] = {
    {"positions", read_int, offsetof(Table, rows), NULL,
     "how many it knows; by default, the steps of the sequence", .min = 1},
    {0},
};

static const Option segment_options[] = {
    {"segments", read_int, offsetof(Table, rows), "2", "how many it has; a text lies in the first", .min = 1},
    {0},
};

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const int rows = ((const Table *)settings)->rows;
    const PositionAttributes attributes = {.is_constant = layer->type->variant};
    if (!layer_expect_sequence(x) || !layer_refuse_whitening(layer))
        return NULL;
    const Shape shape = DIMS(rows ? rows : x->shape.dims[1], tensor_width(x));
    const Init init = layer_init_or(layer, (Init){INIT_NORMAL, 1});
    Tensor *weight = shape_check_size(shape)
                         ? layer_parameter(layer, "weight", STORAGE_PARAMETERS, shape, init, tensor_width(x))
                         : NULL;
    return weight
               ? layer_apply(layer, (Op){&position_embedding_op, &attributes, {x, weight}}, sizeof attributes)
               : NULL;
}

const LayerType position_embedding_layer = {
    .word = "position_embedding",
    .help = "adds a learned vector for each step of a sequence",
    .options = position_options,
    .options_size = sizeof(Table),
    .build = build,
};

const LayerType segment_embedding_layer = {
    .word = "segment_embedding",
    .help = "adds the vector of BERT's first token type to every step",
    .options = segment_options,
    .options_size = sizeof(Table),
    .build = build,
    .variant = true,
};
