#include "core/optimizer/optimizer.h"

#define OPTIMIZER(field, reader) OPTION(OptimizerSettings, field, reader)
enum {
    ADAMS = ONLY(OPTIMIZER_ADAM) | ONLY(OPTIMIZER_ADAMW),
    RMSPROP = ONLY(OPTIMIZER_RMSPROP),
    MUON = ONLY(OPTIMIZER_MUON)
};

#define ELEMENTWISE_OPTIONS                                                                                 \
    {OPTIMIZER(lr, read_real), "0.001", "the learning rate", .only = ONLY(OPTIMIZER_SGD) | ADAMS},          \
        {OPTIMIZER(lr, read_real), "0.01", "the learning rate", .only = RMSPROP},                           \
        {OPTIMIZER(momentum, read_real), "0", "the share of the last step that is kept", FRACTION,          \
         .only = ONLY(OPTIMIZER_SGD) | RMSPROP},                                                            \
        {OPTIMIZER(nesterov, read_bool), "false", "look ahead by the momentum",                             \
         .only = ONLY(OPTIMIZER_SGD)},                                                                      \
        {OPTIMIZER(betas, read_real_pair), "[0.9, 0.999]", "decay of the mean and the mean square",         \
         FRACTION, .only = ADAMS},                                                                          \
        {OPTIMIZER(alpha, read_real), "0.99", "decay of the mean square", FRACTION, .only = RMSPROP},       \
        {OPTIMIZER(eps, read_real), "1e-8", "added to the root mean square", .min = 1e-30,                  \
         .only = ADAMS | RMSPROP},                                                                          \
        {OPTIMIZER(weight_decay, read_real), "0", "added to the gradient, times the weight",                \
         .only = ONLY(OPTIMIZER_SGD) | ONLY(OPTIMIZER_ADAM) | RMSPROP},                                     \
        {OPTIMIZER(weight_decay, read_real), "0.01", "shrinks the weights directly",                        \
         .only = ONLY(OPTIMIZER_ADAMW)},                                                                    \
    {                                                                                                       \
        OPTIMIZER(decay, read_choice), "all", "weights spares biases and norms", CHOICES("all", "weights"), \
            .only = ~MUON                                                                                   \
    }

static const Option rest_options[] = {
    {OPTIMIZER(type, read_choice), "adamw", "the rule", CHOICES("sgd", "adam", "adamw", "rmsprop")},
    ELEMENTWISE_OPTIONS,
    {0},
};

static bool read_rest(const Option *option, Node *node, void *value) {
    OptimizerSettings **rest = value;
    *rest = POOL_NEW(node->document->pool, OptimizerSettings, 1);
    return *rest && read_section(option, node, *rest);
}

const Option optimizer_options[] = {
    {OPTIMIZER(type, read_choice), "adam", "the rule", CHOICES("sgd", "adam", "adamw", "rmsprop", "muon")},
    ELEMENTWISE_OPTIONS,
    {OPTIMIZER(lr, read_real), "0.02", "the learning rate", .above_min = true, .only = MUON},
    {OPTIMIZER(momentum, read_real), "0.95", "the share of the last step that is kept", FRACTION,
     .only = MUON},
    {OPTIMIZER(nesterov, read_bool), "true", "look ahead by the momentum", .only = MUON},
    {OPTIMIZER(weight_decay, read_real), "0", "shrinks the weights directly", .only = MUON},
    {OPTIMIZER(ns_steps, read_int), "5", "the Newton-Schulz steps that make an update orthogonal", .min = 1,
     .max = 100, .only = MUON},
    {OPTIMIZER(rescale, read_bool), "false",
     "before each step, give a weight the norm sqrt(its filters or units)", .only = MUON},
    {OPTIMIZER(rest, read_rest), "{}", "the optimizer of biases, norms, embeddings and last layers",
     .fields = rest_options, .only = MUON},
    {OPTIMIZER(clip_norm, read_real), NULL, "the longest that the whole gradient may be", .above_min = true},
    {0},
};
