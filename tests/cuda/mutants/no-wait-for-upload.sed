# kernels/cuda/feed.c
s/cudaStreamWaitEvent(device->compute, own->copied\[slot\], 0)/cudaSuccess/
