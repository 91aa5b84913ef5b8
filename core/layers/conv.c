#include "core/layers/over_time.h"
#include "core/ops/clear_padding.h"
#include "core/ops/conv_transpose.h"

enum { SAME = -1, CAUSAL = -2, DEPTHWISE = 0, LARGEST = 1 << 14 };

typedef struct {
    int filters, kernel[2], stride[2], padding[2], output_padding[2], dilation[2], groups;
    bool bias;
} Conv;

static bool read_padding(const Option *option, Node *node, void *value) {
    int *padding = value;
    padding[0] = padding[1] = node_is_word(node, "same") ? SAME : node_is_word(node, "causal") ? CAUSAL : 0;
    if (padding[0] || node_is_word(node, "valid") || read_int_pair(option, node, value))
        return true;
    error_advise("; 'same' would do too");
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
    {OPTION(Conv, padding, read_padding), "0", "N, [H, W] or a rule", .max = LARGEST,
     CHOICES("same", "valid", "causal"), .forms = FORM_INT | FORM_PAIR},
    {OPTION(Conv, dilation, read_int_pair), "1", "N or [H, W]", .min = 1, .max = LARGEST},
    {OPTION(Conv, groups, read_groups), "1", "a number, or one for each channel", .min = 1,
     CHOICES("depthwise"), .forms = FORM_INT},
    {OPTION(Conv, bias, read_bool), "true", "add a learned offset"},
    {0},
};

// `same` is TensorFlow's rule: size / stride outputs, rounded up, with any odd pixel of padding at the end.
// `causal` pads only the start, so that no output sees a later step.
static Window window_for(const Conv *conv, Shape image) {
    Window window;
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = image.dims[1 + axis], stride = conv->stride[axis];
        int64_t reach = (int64_t)(conv->kernel[axis] - 1) * conv->dilation[axis] + 1;
        int total = conv->padding[axis] == SAME
                        ? (int)max64((divide_up(size, stride) - 1) * stride + reach - size, 0)
                    : conv->padding[axis] == CAUSAL ? (int)reach - 1
                                                    : 2 * conv->padding[axis];
        window.kernel[axis] = conv->kernel[axis];
        window.stride[axis] = conv->stride[axis];
        window.dilation[axis] = conv->dilation[axis];
        window.padding[axis] = conv->padding[axis] == CAUSAL ? total : total / 2;
        window.padding_after[axis] = total - window.padding[axis];
    }
    return window;
}

// 0 after an error.
static int groups_for(const Conv *conv, int channels) {
    int groups = conv->groups == DEPTHWISE ? channels : conv->groups;
    if (channels % groups == 0 && conv->filters % groups == 0)
        return groups;
    refuse("%d groups must divide both the %d input channels and the %d filters", groups, channels,
           conv->filters);
    return 0;
}

static Tensor *convolve(Layer *layer, const Conv *conv, Window window, Tensor *image, bool is_1d) {
    const int groups = image ? groups_for(conv, tensor_width(image)) : 0;
    if (!groups)
        return NULL;
    Shape weight = DIMS(conv->filters, window.kernel[0], window.kernel[1], tensor_width(image) / groups);
    weight.is_1d = is_1d;
    return layer_apply_linear(layer, (Op){&conv_op, &window, {image}}, sizeof window, weight,
                              conv->bias ? conv->filters : 0);
}

// Past the end of a text, a window must find the zeros that it would if the text were alone.
static Tensor *build_over_time(Layer *layer, const Conv *conv, Tensor *x) {
    const int time = x->shape.dims[1];
    Window window = window_for(conv, (Shape)DIMS(1, time, time));
    if (!window_over_time(layer, &window, x))
        return NULL;
    if (layer_is_padded(layer, x) && window.padding_after[1])
        x = layer_apply(layer, (Op){&clear_padding_op, .in = {x, layer->model->lengths}}, 0);
    return image_as_sequence(layer, convolve(layer, conv, window, sequence_as_image(layer, x), true));
}

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const Conv *conv = settings;
    if (x->shape.rank == 3)
        return build_over_time(layer, conv, x);
    if (conv->padding[0] == CAUSAL) {
        refuse("padding: causal is for a sequence");
        return NULL;
    }
    int channels = tensor_width(x);
    bool on_vector = x->shape.rank == 2 && conv->kernel[0] == 1 && conv->kernel[1] == 1 &&
                     conv->padding[0] <= 0 && conv->padding[1] <= 0;
    Tensor *image = on_vector ? layer_reshape(layer, x, (Shape)DIMS(1, 1, 1, channels)) : x;
    if (!image || !layer_expect_image(image))
        return NULL;
    Tensor *y = convolve(layer, conv, window_for(conv, image->shape), image, false);
    return on_vector ? layer_reshape(layer, y, (Shape)DIMS(1, conv->filters)) : y;
}

const LayerType conv_layer = {
    .word = "conv",
    .help = "a convolution over an image, or over the steps of a sequence",
    .options = options,
    .options_size = sizeof(Conv),
    .build = build,
};

static const Option transpose_options[] = {
    {OPTION(Conv, filters, read_int), NULL, "the number of output channels", .required = true, .min = 1},
    {OPTION(Conv, kernel, read_int_pair), "3", "N or [H, W]", .min = 1, .max = LARGEST},
    {OPTION(Conv, stride, read_int_pair), "1", "N or [H, W]", .min = 1, .max = LARGEST},
    {OPTION(Conv, padding, read_int_pair), "0", "N or [H, W], cut from both ends", .max = LARGEST},
    {OPTION(Conv, output_padding, read_int_pair), "0", "N or [H, W], added at one end; below the stride",
     .max = LARGEST},
    {OPTION(Conv, dilation, read_int_pair), "1", "N or [H, W]", .min = 1, .max = LARGEST},
    {OPTION(Conv, groups, read_groups), "1", "a number, or one for each channel", .min = 1,
     CHOICES("depthwise"), .forms = FORM_INT},
    {OPTION(Conv, bias, read_bool), "true", "add a learned offset"},
    {0},
};

static bool check_transpose(const Layer *layer, const Conv *conv) {
    if (layer->init.scheme == INIT_WHITEN)
        return refuse("init: whiten is for a first conv, not a conv_transpose");
    return (conv->output_padding[0] < conv->stride[0] && conv->output_padding[1] < conv->stride[1]) ||
           refuse("the output_padding must be below the stride");
}

static Tensor *build_transpose(Layer *layer, const void *settings, Tensor *x) {
    const Conv *conv = settings;
    int groups =
        layer_expect_image(x) && check_transpose(layer, conv) ? groups_for(conv, tensor_width(x)) : 0;
    if (!groups)
        return NULL;
    ConvTransposeAttributes attributes = {
        window_for(conv, x->shape), {conv->output_padding[0], conv->output_padding[1]}, groups};
    Shape weight = DIMS(tensor_width(x), conv->kernel[0], conv->kernel[1], conv->filters / groups);
    return layer_apply_linear(layer, (Op){&conv_transpose_op, &attributes, {x}}, sizeof attributes, weight,
                              conv->bias ? conv->filters : 0);
}

const LayerType conv_transpose_layer = {
    .word = "conv_transpose",
    .help = "a transposed convolution, whose stride enlarges the image",
    .options = transpose_options,
    .options_size = sizeof(Conv),
    .build = build_transpose,
};
