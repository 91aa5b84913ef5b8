# kernels/cuda/peers.c
s/cudaStreamWaitEvent(branch, peers->ended\[last % MOST_PENDING\], 0)/last < 0 \&\& branch ? cudaErrorUnknown : cudaSuccess/
