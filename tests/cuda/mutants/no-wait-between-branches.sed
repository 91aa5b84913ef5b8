# kernels/cuda/calls.c
s/cudaStreamWaitEvent(branch->stream, awaited->done, 0)/cudaSuccess/
