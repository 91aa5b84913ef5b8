#include "core/ops/embedding.h"

#include "core/layers/layer.h"

typedef struct {
    int size;
    double dropout;
} Embedding;

static const Option options[] = {
    {OPTION(Embedding, size, read_int), NULL, "the values for each token", .required = true, .min = 1},
    {OPTION(Embedding, dropout, read_real), "0", "the share of the vocabulary to zero in each step",
     FRACTION},
    {0},
};

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const Embedding *embedding = settings;
    if (x->dtype != DTYPE_I32) {
        refuse("needs tokens, but gets %s numbers; it can only be the first layer of a model for text",
               format_sample(x->shape).text);
        return NULL;
    }
    if (!layer_refuse_whitening(layer))
        return NULL;
    Init init = layer_init_or(layer, (Init){INIT_NORMAL, 1});
    Tensor *weight =
        layer_parameter(layer, "weight", STORAGE_PARAMETERS,
                        (Shape)DIMS(layer->model->vocabulary, embedding->size), init, embedding->size);
    WeightDropout dropout = {(float)embedding->dropout, layer_random_salt(layer)};
    return weight ? layer_apply(layer, (Op){&embedding_op, &dropout, {x, weight}}, sizeof dropout) : NULL;
}

const LayerType embedding_layer = {
    .word = "embedding",
    .help = "a learned vector for each token",
    .options = options,
    .options_size = sizeof(Embedding),
    .build = build,
    .takes_tokens = true,
};
