#include "core/ops/pooling.h"

#include "core/layers/over_time.h"
#include "core/ops/pointwise.h"
#include "core/ops/sequence_pooling.h"

enum { MAX, AVERAGE, LARGEST = 1 << 14 };

static const Option options[] = {
    {OPTION(Window, kernel, read_int_pair), NULL, "N or [H, W]", .required = true, .min = 1, .max = LARGEST},
    {OPTION(Window, stride, read_int_pair), NULL, "N or [H, W]; the kernel by default", .min = 1,
     .max = LARGEST},
    {OPTION(Window, padding, read_int_pair), "0", "N or [H, W], below the kernel", .max = LARGEST},
    {0},
};

static Window completed(Window window) {
    for (int axis = 0; axis < 2; axis++) {
        window.stride[axis] = window.stride[axis] ? window.stride[axis] : window.kernel[axis];
        window.dilation[axis] = 1;
        window.padding_after[axis] = window.padding[axis];
    }
    return window;
}

static Tensor *apply(Layer *layer, Window window, Tensor *x) {
    PoolingAttributes pooling = {completed(window), layer->type->variant == AVERAGE};
    return layer_apply(layer, (Op){&pooling_op, &pooling, {x}}, sizeof pooling);
}

static Tensor *build_over_time(Layer *layer, Window window, Tensor *x) {
    if (x->follows_tokens) {
        refuse(layer->model->predicts_next ? "merges steps, but a language model needs one for each token"
                                           : "its windows would take in the padding of the shorter texts; "
                                             "use global_max_pool or global_avg_pool");
        return NULL;
    }
    return window_over_time(layer, &window, x)
               ? image_as_sequence(layer, apply(layer, window, sequence_as_image(layer, x)))
               : NULL;
}

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const Window *window = settings;
    if (window->padding[0] >= window->kernel[0] || window->padding[1] >= window->kernel[1]) {
        refuse("the padding must be below the kernel, or a window would see nothing else");
        return NULL;
    }
    if (x->shape.rank == 3)
        return build_over_time(layer, completed(*window), x);
    return layer_expect_image(x) ? apply(layer, *window, x) : NULL;
}

static Tensor *pool_sequence(Layer *layer, SequencePooling kind, Tensor *x) {
    const char *reason =
        kind == SEQUENCE_LAST ? "the last step has seen every token" : "pooling takes in every step";
    Op op = {&sequence_pooling_op, &kind, {x, layer->model->lengths}};
    return layer_may_look_ahead(layer, reason) ? layer_apply(layer, op, sizeof kind) : NULL;
}

static Tensor *build_last(Layer *layer, const void *settings, Tensor *x) {
    (void)settings;
    return layer_expect_sequence(x) ? pool_sequence(layer, SEQUENCE_LAST, x) : NULL;
}

static Tensor *build_first(Layer *layer, const void *settings, Tensor *x) {
    (void)settings;
    static const SequencePooling first = SEQUENCE_FIRST;
    return layer_expect_sequence(x) ? layer_apply(layer, (Op){&sequence_pooling_op, &first, {x}}, 0) : NULL;
}

static Tensor *build_global(Layer *layer, const void *settings, Tensor *x) {
    (void)settings;
    int channels = tensor_width(x), places = (int)tensor_rows(x);
    if (x->shape.rank == 2) {
        refuse("needs an image or a sequence, but gets a vector of %d", channels);
        return NULL;
    }
    if (x->shape.rank == 3)
        return pool_sequence(layer, layer->type->variant == MAX ? SEQUENCE_MAX : SEQUENCE_AVERAGE, x);
    Tensor *line = layer_reshape(layer, x, (Shape)DIMS(1, 1, places, channels));
    return layer_reshape(layer, apply(layer, (Window){.kernel = {1, places}}, line),
                         (Shape)DIMS(1, channels));
}

static const Option average_options[] = {
    {"without_first", read_bool, 0, "false", "leave out a sequence's first step, such as a class token"},
    {0},
};

static Tensor *scaled(Layer *layer, Tensor *x, float factor) {
    return layer_apply(layer, (Op){&pointwise_op, .in = {x}, .activation = {ACTIVATION_SCALE, factor}}, 0);
}

// The first step's part is taken out of the mean of all.
static Tensor *build_average(Layer *layer, const void *settings, Tensor *x) {
    if (!*(const bool *)settings)
        return build_global(layer, settings, x);
    if (!layer_expect_sequence(x))
        return NULL;
    const float others = (float)(x->shape.dims[1] - 1);
    if (x->follows_tokens || others < 1) {
        refuse("without_first needs a sequence of two steps or more that is not a text");
        return NULL;
    }
    Tensor *all = scaled(layer, build_global(layer, settings, x), (others + 1) / others);
    Tensor *first = all ? scaled(layer, build_first(layer, settings, x), -1 / others) : NULL;
    return layer_apply(layer, (Op){&pointwise_op, .in = {first, [OP_ADDEND] = all}}, 0);
}

const LayerType max_pool_layer = {
    .word = "max_pool",
    .help = "the largest value in each window",
    .options = options,
    .options_size = sizeof(Window),
    .build = build,
    .variant = MAX,
};

const LayerType avg_pool_layer = {
    .word = "avg_pool",
    .help = "the mean of each window",
    .options = options,
    .options_size = sizeof(Window),
    .build = build,
    .variant = AVERAGE,
};

const LayerType global_max_pool_layer = {
    .word = "global_max_pool",
    .help = "each channel's largest value",
    .build = build_global,
    .variant = MAX,
};

const LayerType global_avg_pool_layer = {
    .word = "global_avg_pool",
    .help = "each channel's mean",
    .options = average_options,
    .options_size = sizeof(bool),
    .build = build_average,
    .variant = AVERAGE,
};

const LayerType first_layer = {
    .word = "first",
    .help = "a sequence's first step",
    .build = build_first,
};

const LayerType last_layer = {
    .word = "last",
    .help = "a sequence's last step",
    .build = build_last,
};
