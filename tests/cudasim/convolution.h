// Two-dimensional convolution in three directions, as products of a matrix of patches.
#pragma once

#include "tests/cudasim/tensor.h"

// A direction is named by the tensor that it writes: forward, data gradient, filter gradient.
typedef enum { ROLE_Y, ROLE_X, ROLE_W, ROLE_BIAS, ROLES } Role;

typedef struct {
    int64_t strides[2], dilations[2], padding[2]; // what pads the far end follows from the size of y
    bool flipped;                                 // a true convolution, not a cross-correlation
} Window;

typedef struct {
    Tensor tensors[ROLES]; // axes in the order N,H,W,C and K,R,S,C, whatever their strides; the bias may be
                           // empty
    Role output;
    Window window;
    float alpha, beta;
    bool relu; // after the bias
    Rounding rounding;
} Convolution;

void convolve(const Convolution *convolution);
