# kernels/cuda/dense.c
s/{data->in\[LINEAR_BACKWARD_DY\], units, true}/{data->in[LINEAR_BACKWARD_DY], rows, false}/
