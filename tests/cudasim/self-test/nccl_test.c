#include "kernels/cuda/nccl_api.h"
#include "tests/cudasim/self-test/cases.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    OTHER_COUNT = 1,
    OTHER_GRAPH,
    ONE_UNCAPTURED,
    ONE_MORE_SUM,
    HOST_POINTER,
    PAST_THE_END,
    SAME_GPU,
    GRAPH_LEFT,
    BLOCKING_WAIT
};
enum { COUNT = 300 };

typedef struct {
    ncclComm_t comm;
    cudaStream_t stream;
    float *values;
} Rank;

static void sum(Rank rank, float *values, size_t count) {
    OK(ncclAllReduce(values, values, count, NCCL_FLOAT32, NCCL_SUM, rank.comm, rank.stream));
}

static cudaGraphExec_t capture_sum(Rank rank) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamBeginCapture(rank.stream, cudaStreamCaptureModeThreadLocal));
    sum(rank, rank.values, COUNT);
    OK(cudaStreamEndCapture(rank.stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph, 0));
    OK(cudaGraphDestroy(graph));
    return executable;
}

static void be_a_rank(ncclUniqueId id, int number, int flaw) {
    Rank rank;
    float result = 0;
    OK(cudaSetDevice(flaw == SAME_GPU ? 0 : number));
    OK(cudaStreamCreateWithFlags(&rank.stream, cudaStreamNonBlocking));
    OK(cudaMalloc((void **)&rank.values, COUNT * sizeof(float)));
    OK(ncclCommInitRank(&rank.comm, 2, id, number));
    OK(launch_fill(rank.stream, rank.values, COUNT, (float)number + 1));
    sum(rank, flaw == HOST_POINTER ? &result : rank.values + (flaw == PAST_THE_END),
        COUNT - (flaw == OTHER_COUNT));
    cudaGraphExec_t graphs[2] = {capture_sum(rank), capture_sum(rank)};
    if (flaw == ONE_UNCAPTURED)
        sum(rank, rank.values, COUNT);
    for (int replay = 0; replay < 2 + (flaw == ONE_MORE_SUM); replay++)
        OK(cudaGraphLaunch(graphs[flaw == OTHER_GRAPH], rank.stream));
    OK(cudaMemcpyAsync(&result, rank.values + COUNT - 1, sizeof result, cudaMemcpyDeviceToHost, rank.stream));
    OK(cudaStreamSynchronize(rank.stream));
    EXPECT(result == 12);
    for (int i = flaw == GRAPH_LEFT; i < 2; i++)
        OK(cudaGraphExecDestroy(graphs[i]));
    OK(ncclCommDestroy(rank.comm));
    OK(cudaFree(rank.values));
    OK(cudaStreamDestroy(rank.stream));
}

// The flaw is in rank 0, apart from the GPU, which is rank 1's mistake.
static void two_ranks(int flaw) {
    ncclUniqueId id;
    OK(ncclGetUniqueId(&id));
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == parent)
            be_a_rank(id, 1, flaw == SAME_GPU ? flaw : RIGHT);
        _exit(0);
    }
    be_a_rank(id, 0, flaw);
    int status = 0;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static void broken_link(int flaw) {
    ncclUniqueId id;
    ncclResult_t state = NCCL_SUCCESS;
    Rank rank = {NULL, stream, device_floats(COUNT)};
    OK(ncclGetUniqueId(&id));
    OK(ncclCommInitRank(&rank.comm, 1, id, 0));
    sum(rank, rank.values, COUNT);
    if (flaw == BLOCKING_WAIT)
        cudaStreamSynchronize(stream);
    while (state == NCCL_SUCCESS) {
        EXPECT(cudaStreamQuery(stream) == cudaErrorNotReady);
        OK(ncclCommGetAsyncError(rank.comm, &state));
    }
    _exit(0);
}

#define TWO_GPUS "CUDASIM_DEVICES=2"

const Case nccl_cases[] = {
    {"nccl sums, also in graphs", two_ranks, RIGHT, NULL, TWO_GPUS, 3},
    {"nccl with another count", two_ranks, OTHER_COUNT, "the count is 299 here and 300", TWO_GPUS},
    {"nccl with another graph", two_ranks, OTHER_GRAPH, "the order or the graph differs", TWO_GPUS},
    {"nccl captured on one rank", two_ranks, ONE_UNCAPTURED, "captured on only one", TWO_GPUS},
    {"nccl with a sum too many", two_ranks, ONE_MORE_SUM, "rank 1 has left", TWO_GPUS},
    {"nccl on host memory", two_ranks, HOST_POINTER, "is not device memory", TWO_GPUS},
    {"nccl past the end", two_ranks, PAST_THE_END, "leaves its allocation", TWO_GPUS},
    {"nccl on one GPU twice", two_ranks, SAME_GPU, "expected (ncclCommInitRank", TWO_GPUS},
    {"nccl destroyed before a graph", two_ranks, GRAPH_LEFT, "a graph still holds", TWO_GPUS},
    {"nccl reports a broken link", broken_link, RIGHT, NULL, "CUDASIM_LINK_FAULT_AT=1"},
    {"nccl waited for blindly", broken_link, BLOCKING_WAIT, "would wait for ever", "CUDASIM_LINK_FAULT_AT=1"},
    {0},
};
