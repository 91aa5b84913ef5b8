# kernels/cuda/feed.c
s/cudaStreamWaitEvent(device->copy, own->consumed\[slot\], 0)/cudaSuccess/
