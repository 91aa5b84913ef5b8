// Finding a thread's place in a batch of images.
#pragma once

#include "kernels/cuda/launch.cuh"

struct Image {
    int height, width;
    unsigned channels, count;

    DEVICE unsigned index(unsigned sample, int h, int w, unsigned channel) const {
        return ((sample * height + h) * width + w) * channels + channel;
    }
};

inline Image image_of(const Tensor *tensor) {
    const int *dims = tensor->shape.dims;
    return {dims[1], dims[2], unsigned(dims[3]), unsigned(tensor_count(tensor))};
}

struct Place {
    unsigned sample, channel;
    int h, w;
};

DEVICE Place place_in(const Image &image, unsigned at) {
    unsigned pixel = at / image.channels, line = pixel / image.width;
    return {line / image.height, at % image.channels, int(line % image.height), int(pixel % image.width)};
}
