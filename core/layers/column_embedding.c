#include "core/ops/column_embedding.h"

#include "core/layers/layer.h"

typedef struct {
    int size, bins;
} ColumnEmbedding;

static const Option options[] = {
    {OPTION(ColumnEmbedding, size, read_int), NULL, "the values for each column", .required = true, .min = 1},
    {OPTION(ColumnEmbedding, bins, read_int), "48", "the most straight pieces in a number's curve", .min = 1,
     .max = 1024},
    {0},
};

static bool is_input(const Model *model, const Tensor *x) {
    for (int i = 0; i < model->input_count; i++)
        if (model->results[i].tensor == x)
            return true;
    return false;
}

// Random steps give each number a curve of its own from the start. They learn slowly: a bin has few rows.
static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const ColumnEmbedding *embedding = settings;
    Model *model = layer->model;
    if (!is_input(model, x) || x->shape.rank == 4) {
        refuse("takes a table's columns or an array's rows as they are, so it must be their first layer");
        return NULL;
    }
    if (!layer_refuse_whitening(layer))
        return NULL;
    const NumberedCategories categories =
        x == model->results->tensor ? model->categories : (NumberedCategories){0};
    const int numbers = tensor_width(x) - categories.columns;
    const Init init = layer_init_or(layer, (Init){INIT_NORMAL, 1});
    Op op = {&column_embedding_op, .in = {x}};
    op.in[COLUMNS_WEIGHT] = layer_parameter(
        layer, "weight", STORAGE_PARAMETERS,
        (Shape)DIMS((int)max64(1, numbers + categories.count), embedding->size), init, embedding->size);
    if (op.in[COLUMNS_WEIGHT] && numbers)
        op.in[COLUMNS_STEPS] = layer_parameter(layer, "steps", STORAGE_PARAMETERS,
                                               (Shape)DIMS(numbers, embedding->bins, embedding->size),
                                               (Init){INIT_NORMAL, 0.5}, 1);
    if (op.in[COLUMNS_STEPS]) {
        model->parameters[model->parameter_count - 1].lr_scale *= 0.2F;
        op.in[COLUMNS_KNOTS] =
            layer_parameter(layer, "knots", STORAGE_STATISTICS, (Shape)DIMS(numbers, embedding->bins + 1),
                            (Init){INIT_ZEROS}, 1);
    }
    return op.in[numbers ? COLUMNS_KNOTS : COLUMNS_WEIGHT] ? layer_apply(layer, op, 0) : NULL;
}

const LayerType column_embedding_layer = {
    .word = "column_embedding",
    .help = "a learned vector for each category and each number, joined",
    .options = options,
    .options_size = sizeof(ColumnEmbedding),
    .build = build,
};
