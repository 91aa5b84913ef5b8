#include "core/ops/batch_norm.h"

#include "core/layers/layer.h"

typedef struct {
    double momentum, eps;
    bool scale;
} BatchNorm;

static const Option options[] = {
    {OPTION(BatchNorm, momentum, read_real), "0.1", "a batch's share in the running statistics", .max = 1},
    {OPTION(BatchNorm, eps, read_real), "1e-5", "added to the variance", .above_min = true},
    {OPTION(BatchNorm, scale, read_bool), "true", "learn a weight as well as a bias"},
    {0},
};

static bool check_sequence(const Layer *layer, const Tensor *x) {
    if (x->shape.rank != 3)
        return true;
    return layer_may_look_ahead(layer, "batch_norm's statistics take in every step; use layer_norm") &&
           (!layer_is_padded(layer, x) ||
            refuse("its statistics would count the padding of the shorter sequences; use layer_norm"));
}

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    static const struct {
        const char *suffix;
        Storage storage;
        InitScheme init;
    } tensors[] = {
        [NORM_WEIGHT] = {"weight", STORAGE_PARAMETERS, INIT_ONES},
        [NORM_BIAS] = {"bias", STORAGE_PARAMETERS, INIT_ZEROS},
        [NORM_RUNNING_MEAN] = {"running_mean", STORAGE_STATISTICS, INIT_ZEROS},
        [NORM_RUNNING_VARIANCE] = {"running_var", STORAGE_STATISTICS, INIT_ONES},
    };
    const BatchNorm *norm = settings;
    Init scale;
    if (!check_sequence(layer, x) || !layer_scale_init(layer, norm->scale, &scale))
        return NULL;
    Op op = {&batch_norm_op, &(BatchNormAttributes){(float)norm->momentum, (float)norm->eps}, {x}};
    for (int slot = norm->scale ? NORM_WEIGHT : NORM_BIAS; slot < COUNT_OF(tensors); slot++) {
        Init init = slot == NORM_WEIGHT ? scale : (Init){tensors[slot].init};
        op.in[slot] = layer_parameter(layer, tensors[slot].suffix, tensors[slot].storage,
                                      (Shape)DIMS(tensor_width(x)), init, 1);
        if (!op.in[slot])
            return NULL;
    }
    layer->model->has_batch_norm = true;
    layer->model->needs_two_samples |= tensor_rows(x) == 1;
    return layer_apply(layer, op, sizeof(BatchNormAttributes));
}

const LayerType batch_norm_layer = {
    .word = "batch_norm",
    .help = "normalises each channel over the batch",
    .options = options,
    .options_size = sizeof(BatchNorm),
    .build = build,
    .has_statistics = true,
};
