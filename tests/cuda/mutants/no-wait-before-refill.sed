# kernels/cuda/feed.c
s/cudaEventSynchronize(own->copied\[slot\])/cudaSuccess/
