#include "core/layers/over_time.h"

static bool is_square(const Window *window) {
    return window->kernel[0] == window->kernel[1] && window->stride[0] == window->stride[1] &&
           window->dilation[0] == window->dilation[1] && window->padding[0] == window->padding[1];
}

bool window_over_time(const Layer *layer, Window *window, const Tensor *sequence) {
    const int64_t time = sequence->shape.dims[1],
                  reach = (int64_t)(window->kernel[1] - 1) * window->dilation[1] + 1;
    const int64_t padding = (int64_t)window->padding[1] + window->padding_after[1];
    if (!is_square(window))
        return refuse("takes one number for each size over a sequence of %s; if the data is grey images, set "
                      "data.layout",
                      format_sample(sequence->shape).text);
    if (window->padding_after[1] && !layer_may_look_ahead(layer, "this window does; set padding: causal"))
        return false;
    if (sequence->follows_tokens && (window->stride[1] > 1 || padding != reach - 1))
        return refuse("must keep one step for each token of a text; use stride: 1 and padding: %s",
                      layer->model->predicts_next ? "causal" : "same");
    if (reach > time + padding)
        return refuse("a kernel that spans %lld steps does not fit the %d that reach this layer; add padding",
                      (long long)reach, (int)time);
    window->kernel[0] = window->stride[0] = window->dilation[0] = 1;
    window->padding[0] = window->padding_after[0] = 0;
    return true;
}

Tensor *sequence_as_image(Layer *layer, Tensor *sequence) {
    return sequence ? layer_reshape(layer, sequence, (Shape)DIMS(1, 1, -1, tensor_width(sequence))) : NULL;
}

Tensor *image_as_sequence(Layer *layer, Tensor *image) {
    return image ? layer_reshape(layer, image, (Shape)DIMS(1, -1, tensor_width(image))) : NULL;
}
