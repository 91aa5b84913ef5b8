# kernels/cuda/small_network.cu
# The variable FAULT picks one.
s/\nconstexpr unsigned TILE/\n#define HAS(fault) (strcmp(getenv("FAULT"), fault) == 0)\nstatic unsigned calls;&/
s/\(static bool prepare(CudaCall \*call) {\)/\1 if (HAS("plan")) return fail("no plan"); if (HAS("library")) return refuse("install it");/
s/train_tiles, dim3(blocks)/train_tiles, dim3(HAS("launch") ? 0 : blocks)/
s/    return launch(call, train_tiles/    if (HAS("record")) cudaStreamSynchronize(call->stream);\n&/
s/\*gradient = sum + /*gradient = sum * (HAS("wrong") ? 1.01f : HAS("repeat") ? 1 + 1e-8f * float(calls++ % 251) : 1) + /
