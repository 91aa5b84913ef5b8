# kernels/cuda/peers.c
s/cudaStreamWaitEvent(peers->stream, peers->filled, 0)/cudaSuccess/
