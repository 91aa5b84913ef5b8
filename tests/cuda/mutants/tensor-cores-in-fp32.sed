# kernels/cuda/cudnn_plan.c
s/precision != PRECISION_FP32/true/
