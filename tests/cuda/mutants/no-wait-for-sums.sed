# kernels/cuda/peers.c
s/cudaStreamWaitEvent(device->compute, peers->summed, 0)/cudaSuccess/
