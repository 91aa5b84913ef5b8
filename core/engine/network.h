// A model joined to its fields and its heads: all that is known before a device is.
#pragma once

#include "core/heads/scores.h"
#include "core/layers/builder.h"

// What a network is built from. All that it points to must outlive the network.
typedef struct {
    ModelConfig config;
    const Schema *schema;
    const Heads *heads;
    const Node *freeze_until; // the first layer that is trained from the start; may be NULL
    const Node *stateful;     // the key that asks for `streams`
    int streams;              // the samples in a batch, where layers carry their state; otherwise 0
    int shares;               // see Model
    int copies;               // likewise
    Augmentation augmentation;
} Blueprint;

// It points into itself, so it must stay where it is. A zeroed one may be freed.
typedef struct {
    Blueprint blueprint;
    Pool pool;
    Model model;
    Heads heads; // bound; each goes with the graph's output of the same place
    Scores scores;
    const LayerSummary *first_thawed; // NULL without `freeze`

    // What STORAGE_CONSTANTS holds, and where. A scaling is [2, width]: a shift and a factor for an input,
    // or the mean and the deviation of a target.
    float *constants;
    int64_t constant_bytes;
    int64_t byte_scalings[MOST_INPUTS], float_scalings[MOST_INPUTS];
    int64_t output_scalings[MOST_OUTPUTS], class_weights[MOST_OUTPUTS];
} Network;

bool network_build(Network *network, const Blueprint *blueprint);
void network_free(Network *network);

static inline Tensor *network_input(const Network *network, int index) {
    return network->model.results[index].tensor;
}

// The constants that normalise an input which is loaded as `raw`.
Tensor *network_add_scaling(const Network *network, Graph *graph, int input, DType raw);

// Of the products in one sample's forward pass.
double network_forward_flops(const Network *network);

// The name of a tensor in the last layer with weights that an output comes from, or NULL.
const char *network_last_weight(const Network *network, int output);

// Makes a named result or layer the only output. It then has no head.
bool network_cut_at(Network *network, const char *name);

static inline bool network_finds_boxes(const Network *network) {
    return network->heads.count && head_finds_boxes(network->heads.items);
}

// Adds the op that turns a detector's `outputs` into its detections, and returns those.
Tensor *network_detect(const Network *network, Graph *graph, Tensor *outputs, double least_score);

static inline bool starts_frozen(const Network *network, const Tensor *parameter) {
    return network->first_thawed &&
           parameter->offset < network->first_thawed->values_before * (int64_t)sizeof(float);
}

// `frozen` is whether the first layers are still fixed.
static inline bool network_trains(const Network *network, bool frozen, const Tensor *tensor) {
    return tensor->trainable && !(frozen && starts_frozen(network, tensor));
}
