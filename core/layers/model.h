// A model: the forward graph that a config's layers make for one sample, and its named tensors.
#pragma once

#include "core/config/node.h"
#include "core/graph/graph.h"
#include "core/ops/anchors.h"

enum { MODEL_MAX_LAYERS = 10000 };

typedef enum {
    INIT_DEFAULT, // PyTorch's: uniform within 1 / sqrt(fan_in)
    INIT_KAIMING_NORMAL,
    INIT_KAIMING_UNIFORM,
    INIT_XAVIER_NORMAL,
    INIT_XAVIER_UNIFORM,
    INIT_ZEROS,
    INIT_IDENTITY, // as many filters as there are channels pass one on unchanged; the rest are default
    INIT_WHITEN,   // from the data: see core/train/whiten.h
    INIT_ONES,
    INIT_NORMAL, // with a given standard deviation
    INIT_CONSTANT,
} InitScheme;

typedef struct {
    InitScheme scheme;
    double std;   // for INIT_NORMAL
    double value; // for INIT_CONSTANT
} Init;

// A parameter or a running statistic. Convolution weights lie as [filters, H, W, C], and checkpoints
// hold them in PyTorch's [filters, C, H, W].
typedef struct {
    const char *name;
    Tensor *tensor;
    Init init;
    int64_t fan_in;
    double lr_scale;
    int64_t room; // its values, and the zeros between it and the next
    int copy;     // of the model, where it is the mean of several
} Parameter;

typedef struct {
    const char *name, *word;
    Shape output;
    int64_t parameters;
    double flops;          // of one sample, going forward
    int64_t values_before; // in STORAGE_PARAMETERS
} LayerSummary;

// A tensor that a config can refer to: an input, a layer's result, or one that `as` named.
typedef struct {
    const char *name;
    Tensor *tensor;
    const Node *node; // NULL for an input
    bool is_layer;    // it goes by its layer's name, which `as` overrides
} Result;

// The last values of a table's input, where each gives a category by its number.
typedef struct {
    int columns, count; // the categories of all those columns
} NumberedCategories;

// Its outputs are those of its graph.
typedef struct {
    Graph graph;
    // This group is set before the build, when the only results are the inputs.
    Result *results;
    int result_count, input_count;
    Tensor *lengths;    // I32 [1], where sequences are padded; their time axis then differs from pass to pass
    int classes;        // what $classes stands for
    int vocabulary;     // where an input is I32 tokens [1, time], with -1 for padding
    int streams;        // where layers carry their state, the samples in a whole batch
    int shares;         // where parameters are sharded, the ranks that each is cut up for
    bool is_stateful;   // the config asks for streams, though a model that only answers queries has none
    bool predicts_next; // a language model, so no step may see a later one
    NumberedCategories categories; // of the first input

    Parameter *parameters; // statistics too
    LayerSummary *layers;
    int parameter_count, layer_count;
    int64_t values[STORAGE_COUNT]; // floats in STORAGE_PARAMETERS, STORAGE_STATISTICS and STORAGE_CARRIED
    int64_t parameter_values;      // the first of those without the padding, as users count them
    int shared_count;              // uses of a parameter by a layer that does not own it
    int copies;  // where it is the mean of several, whose parameters have the same names; otherwise 0
    int members; // of the ensemble that is being built; otherwise 0
    bool has_batch_norm;
    bool needs_two_samples; // some batch norm sees only one value a channel from each sample
    Tensor *detections;     // the result of its detection_head, if it has one
    AnchorGrid anchors;     // and what that stands for
} Model;

// A result that a loss wants.
typedef struct {
    const char *name; // NULL for that of the last item
    const Node *node; // where it is asked for
    Shape shape;
    bool is_of_anchors; // it has no shape, and must be the result of a detection_head
    bool folds_softmax; // the loss applies a softmax, so a last one is dropped
    bool folds_sigmoid; // likewise
} WantedOutput;

bool model_add_input(Model *model, const char *name, Tensor description);

// The tensor that goes by this name now, or NULL with an error that lists the names.
Tensor *model_find_result(const Model *model, const char *name);

// Whether a layer takes this input as F32, whatever the precision.
static inline bool model_takes_raw(const Model *model, const Tensor *input) {
    for (const Op *op = model->graph.ops; op < model->graph.ops + model->graph.op_count; op++)
        if (op->type->takes_raw && op->in[0] == input)
            return true;
    return false;
}

// The most values that one sample has in any one activation.
static inline int64_t model_largest_activation(const Model *model) {
    int64_t largest = 1;
    for (int id = 0; id < model->graph.tensor_count; id++)
        if (model->graph.tensors[id]->storage == STORAGE_ARENA)
            largest = max64(largest, tensor_count(model->graph.tensors[id]));
    return largest;
}

// The most samples worth evaluating in one pass, whose size changes no result.
static inline int model_modest_pass(const Model *model) {
    enum { MODEST_VALUES = 16 << 20 };
    return (int)max64(1, MODEST_VALUES / model_largest_activation(model));
}

// values[0 .. count) = the initial values of a parameter from index `first` on.
void parameter_initial_values(const Parameter *parameter, uint64_t seed, int64_t first, int64_t count,
                              float *values);
