# kernels/cuda/dense.c
s/{data->in\[LINEAR_WEIGHT\], features, true}/{data->in[LINEAR_WEIGHT], features, false}/
