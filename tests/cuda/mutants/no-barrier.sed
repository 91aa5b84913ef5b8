# kernels/cuda/transpose.cu
s/__syncthreads();//
