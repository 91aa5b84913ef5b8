# kernels/cuda/peers.c
s/cudaStreamWaitEvent(branch, peers->summed, 0)/cudaSuccess/
