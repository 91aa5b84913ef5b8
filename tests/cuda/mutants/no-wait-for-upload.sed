# kernels/cuda/feed.c
s/cudaStreamWaitEvent(device->main.stream, own->copied\[slot\], 0)/cudaSuccess/
