// A layer is an option table and a function that adds ops to the graph. Gradients, memory and devices
// are not its concern. Declaring a `const LayerType` in this folder is all it takes to add one.
#pragma once

#include "core/config/option.h"
#include "core/layers/model.h"

typedef struct LayerType LayerType;

// The layer being built.
typedef struct {
    const LayerType *type;
    Model *model;
    const char *name;
    Init init;     // its own, or that of an enclosing item
    bool own_init; // written on this very layer
    double lr_scale;
    const char *owner;         // the layer whose parameters it uses; NULL for one with its own
    Tensor **joined;           // the results that a list in `from` names, or else the one input
    int joined_count;          // 0 without such a list
    const struct Place *place; // for layer_branch
} Layer;

struct LayerType {
    const char *word, *help;
    const Option *options; // may be NULL; the first is what `word: VALUE` sets
    size_t options_size;

    // Returns the output, or NULL with an error that need not say where.
    Tensor *(*build)(Layer *layer, const void *options, Tensor *x);

    int variant;     // for a `build` that serves several words
    bool has_layers; // it holds other layers, and is not listed itself
    bool joins;      // its `from` may be a list
    bool takes_tokens;
    bool has_statistics;
};

// Every layer type, from a list that the Makefile generates. It ends with NULL.
extern const LayerType *const layer_types[];

// The options that every item takes, and the keys of a block, for help and the schema.
extern const Option item_options[];

// For an option that holds a list of layers: stores the Node *, for layer_branch.
OptionReader read_layers;

// Builds a list of layers inside this one. NULL `layers` is the identity.
Tensor *layer_branch(Layer *layer, Node *layers, Tensor *x);

// The same, with `name` before its layers' names. They use the weights of those that were built under the
// name `owner`, unless that is NULL. Batch norms still have their own, since each input has other statistics.
Tensor *layer_sharing_branch(Layer *layer, Node *layers, Tensor *x, const char *name, const char *owner);

// Builds each of a list of such lists, and returns their `count` results, of which there is at least one.
Tensor **layer_branches(Layer *layer, Node *branches, Tensor *x, int *count);

// These take NULL for a tensor whose creation failed, and then fail too, so that calls can be chained.
// An op keeps the model's `lengths` among its inputs only if the first is a text.
Tensor *layer_apply(Layer *layer, Op op, size_t attribute_bytes);
Tensor *layer_reshape(Layer *layer, Tensor *x, Shape shape);

// Adds `op` with a weight of this shape and a bias of `biases` values, which may be 0.
Tensor *layer_apply_linear(Layer *layer, Op op, size_t attribute_bytes, Shape weight, int biases);

// A dense op whose tensors have these suffixes. The bias starts at zero; without a suffix, there is none.
Tensor *layer_project(Layer *layer, Tensor *x, int units, const char *weight, const char *bias,
                      InitScheme usual);

// Named LAYER.SUFFIX, in STORAGE_PARAMETERS or STORAGE_STATISTICS. Under `share`, it is the owner's.
Tensor *layer_parameter(Layer *layer, const char *suffix, Storage storage, Shape shape, Init init,
                        int64_t fan_in);

// State that one op hands from a window to the next. The first axis is the model's streams.
Tensor *layer_carried(Layer *layer, Shape shape);

// Whether some of a tensor's steps may be padding. A model of texts can have other sequences too.
static inline bool layer_is_padded(const Layer *layer, const Tensor *x) {
    return layer->model->lengths && x->follows_tokens;
}

// What keeps this layer's random draws apart from every other's. It is above 0.
static inline int layer_random_salt(const Layer *layer) {
    return layer->model->layer_count + 1;
}

// The init that the config gives it, or else `usual`.
static inline Init layer_init_or(const Layer *layer, Init usual) {
    return layer->init.scheme == INIT_DEFAULT ? usual : layer->init;
}

// Biases start at zero under any scheme but the default.
static inline Init layer_bias_init(const Layer *layer) {
    return (Init){layer->init.scheme == INIT_DEFAULT ? INIT_DEFAULT : INIT_ZEROS};
}

// How a norm's scale starts: at one, or at zero where the norm itself says so. Any other init is refused.
bool layer_scale_init(const Layer *layer, bool has_scale, Init *init);

// For a layer with weights that `init: whiten` cannot fill.
bool layer_refuse_whitening(const Layer *layer);

// Refuses, for the reason given, if the model predicts the next token.
bool layer_may_look_ahead(const Layer *layer, const char *reason);

// Refuses an input that is not an image.
bool layer_expect_image(const Tensor *x);

// Refuses an input that is not [N, time, features].
bool layer_expect_sequence(const Tensor *x);
