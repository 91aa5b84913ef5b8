# kernels/cuda/dense.c
s/{weights, features, true}/{weights, features, false}/
