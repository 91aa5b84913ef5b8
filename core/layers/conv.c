#include "core/ops/conv.h"

#include "core/layers/layer.h"

enum { SAME = -1, DEPTHWISE = 0, LARGEST = 1 << 14 };

typedef struct {
    int filters, kernel[2], stride[2], padding[2], dilation[2], groups;
    bool bias;
} Conv;

static bool read_padding(const Option *option, Node *node, void *value) {
    int *padding = value;
    padding[0] = padding[1] = node_is_word(node, "same") ? SAME : 0;
    if (padding[0] == SAME || node_is_word(node, "valid") || read_int_pair(option, node, value))
        return true;
    error_append("; 'same' would do too");
    return false;
}

static bool read_groups(const Option *option, Node *node, void *value) {
    Option or_word = *option;
    or_word.read = read_int_or_word;
    or_word.fallback = "depthwise";
    return read_int_or_word(&or_word, node, value);
}

static const Option options[] = {
    {OPTION(Conv, filters, read_int), NULL, "the number of output channels", .required = true, .min = 1},
    {OPTION(Conv, kernel, read_int_pair), "3", "N or [H, W]", .min = 1, .max = LARGEST},
    {OPTION(Conv, stride, read_int_pair), "1", "N or [H, W]", .min = 1, .max = LARGEST},
    {OPTION(Conv, padding, read_padding), "0", "N, [H, W] or same", .max = LARGEST},
    {OPTION(Conv, dilation, read_int_pair), "1", "N or [H, W]", .min = 1, .max = LARGEST},
    {OPTION(Conv, groups, read_groups), "1", "a number, or depthwise", .min = 1},
    {OPTION(Conv, bias, read_bool), "true", "add a learned offset"},
    {0},
};

// `same` is TensorFlow's rule: size / stride outputs, rounded up, with any odd pixel of padding at the end.
static Window window_for(const Conv *conv, Shape image) {
    Window window;
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = image.dims[1 + axis], stride = conv->stride[axis];
        int64_t reach = (int64_t)(conv->kernel[axis] - 1) * conv->dilation[axis] + 1;
        int total = conv->padding[axis] == SAME
                        ? (int)max64((divide_up(size, stride) - 1) * stride + reach - size, 0)
                        : 2 * conv->padding[axis];
        window.kernel[axis] = conv->kernel[axis];
        window.stride[axis] = conv->stride[axis];
        window.dilation[axis] = conv->dilation[axis];
        window.padding[axis] = total / 2;
        window.padding_after[axis] = total - total / 2;
    }
    return window;
}

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const Conv *conv = settings;
    int channels = tensor_width(x), groups = conv->groups == DEPTHWISE ? channels : conv->groups;
    bool on_vector = x->shape.rank == 2 && conv->kernel[0] == 1 && conv->kernel[1] == 1 &&
                     conv->padding[0] <= 0 && conv->padding[1] <= 0;
    Tensor *image = on_vector ? layer_reshape(layer, x, (Shape)DIMS(1, 1, 1, channels)) : x;
    if (!image || !layer_expect_image(image))
        return NULL;
    if (channels % groups || conv->filters % groups) {
        refuse("%d groups must divide both the %d input channels and the %d filters", groups, channels,
               conv->filters);
        return NULL;
    }
    Window window = window_for(conv, image->shape);
    Shape weight = DIMS(conv->filters, conv->kernel[0], conv->kernel[1], channels / groups);
    Tensor *y =
        layer_apply_linear(layer, (Op){&conv_op, &window, {image}}, sizeof window, weight, conv->bias);
    return on_vector ? layer_reshape(layer, y, (Shape)DIMS(1, conv->filters)) : y;
}

const LayerType conv_layer = {"conv", "a two-dimensional convolution", options, sizeof(Conv), build};
