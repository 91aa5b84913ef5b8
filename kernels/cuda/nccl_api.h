// The part of NCCL that we use. It is declared here, so that the build needs no NCCL; where there is an
// nccl.h, the simulator includes that first, and the compiler compares the two.
#pragma once

#include <cuda_runtime_api.h>

// Macros, so that they pass for members of nccl.h's enums.
#define NCCL_ID_BYTES 128
#define NCCL_SUCCESS 0
#define NCCL_SUM 0
#define NCCL_UINT8 1
#define NCCL_FLOAT32 7

#ifndef NCCL_H_
typedef struct ncclComm *ncclComm_t;
typedef struct {
    char internal[NCCL_ID_BYTES];
} ncclUniqueId;
typedef unsigned ncclResult_t, ncclDataType_t, ncclRedOp_t;
#endif

ncclResult_t ncclGetVersion(int *version);
ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId);
ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank);
ncclResult_t ncclCommDestroy(ncclComm_t comm);
ncclResult_t ncclCommAbort(ncclComm_t comm);
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError);
ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream);
const char *ncclGetErrorString(ncclResult_t result);
const char *ncclGetLastError(ncclComm_t comm);
