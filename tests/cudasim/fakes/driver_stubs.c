// The real cuDNN and its run-time compiler use whatever libcuda.so.1 they find. For want of one of these
// they print complaints, fail to load or crash, but they plan as usual when all of them return an error.

enum { ERROR_NOT_INITIALIZED = 3 };

#define STUB(name)                    \
    int name(void);                   \
    int name(void) {                  \
        return ERROR_NOT_INITIALIZED; \
    }

STUB(cuCtxGetCurrent)
STUB(cuCtxGetLimit)
STUB(cuCtxPopCurrent)
STUB(cuCtxPushCurrent)
STUB(cuDeviceGet)
STUB(cuGetExportTable)
STUB(cuKernelGetAttribute)
STUB(cuKernelGetFunction)
STUB(cuKernelSetAttribute)
STUB(cuLaunchCooperativeKernel)
STUB(cuLaunchKernel)
STUB(cuLaunchKernelEx)
STUB(cuLibraryGetKernel)
STUB(cuLibraryLoadData)
STUB(cuLibraryLoadFromFile)
STUB(cuLibraryUnload)
STUB(cuLinkAddData)
STUB(cuLinkComplete)
STUB(cuLinkCreate)
STUB(cuLinkDestroy)
STUB(cuModuleGetFunction)
STUB(cuModuleLoadData)
STUB(cuModuleUnload)
STUB(cuOccupancyMaxPotentialClusterSize)
STUB(cuStreamGetCtx)
STUB(cuTensorMapEncodeIm2col)
STUB(cuTensorMapEncodeTiled)
