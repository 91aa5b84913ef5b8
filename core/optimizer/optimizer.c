#include "core/optimizer/optimizer.h"

#define OPTIMIZER(field, reader) OPTION(OptimizerSettings, field, reader)
enum { ADAMS = ONLY(OPTIMIZER_ADAM) | ONLY(OPTIMIZER_ADAMW), RMSPROP = ONLY(OPTIMIZER_RMSPROP) };

const Option optimizer_options[] = {
    {OPTIMIZER(type, read_choice), "adam", "the rule", CHOICES("sgd", "adam", "adamw", "rmsprop")},
    {OPTIMIZER(lr, read_real), "0.001", "the learning rate", .only = ONLY(OPTIMIZER_SGD) | ADAMS},
    {OPTIMIZER(lr, read_real), "0.01", "the learning rate", .only = RMSPROP},
    {OPTIMIZER(momentum, read_real), "0", "the share of the last step that is kept", FRACTION,
     .only = ONLY(OPTIMIZER_SGD) | RMSPROP},
    {OPTIMIZER(nesterov, read_bool), "false", "look ahead by the momentum", .only = ONLY(OPTIMIZER_SGD)},
    {OPTIMIZER(betas, read_real_pair), "[0.9, 0.999]", "decay of the mean and the mean square", FRACTION,
     .only = ADAMS},
    {OPTIMIZER(alpha, read_real), "0.99", "decay of the mean square", FRACTION, .only = RMSPROP},
    {OPTIMIZER(eps, read_real), "1e-8", "added to the root mean square", .min = 1e-30,
     .only = ADAMS | RMSPROP},
    {OPTIMIZER(weight_decay, read_real), "0", "added to the gradient, times the weight",
     .only = ONLY(OPTIMIZER_SGD) | ONLY(OPTIMIZER_ADAM) | RMSPROP},
    {OPTIMIZER(weight_decay, read_real), "0.01", "shrinks the weights directly",
     .only = ONLY(OPTIMIZER_ADAMW)},
    {OPTIMIZER(decay, read_choice), "all", "weights spares biases and norms", CHOICES("all", "weights")},
    {OPTIMIZER(clip_norm, read_real), NULL, "the longest that the whole gradient may be", .above_min = true},
    {0},
};
