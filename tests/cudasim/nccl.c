// NCCL's collectives between processes, which meet in a file in memory.
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

#include "kernels/cuda/nccl_api.h"
#include "tests/cudasim/capture.h"

#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CUDA_FAILED 1
#define INVALID_ARGUMENT 4
#define INVALID_USAGE 5
#define REMOTE_ERROR 6

#ifdef NCCL_H_
static_assert(sizeof(ncclUniqueId) == NCCL_ID_BYTES && NCCL_SUCCESS == ncclSuccess && NCCL_SUM == ncclSum &&
                  NCCL_FLOAT32 == ncclFloat32 && NCCL_UINT8 == ncclUint8,
              "nccl_api.h disagrees with nccl.h");
static_assert(CUDA_FAILED == ncclUnhandledCudaError && INVALID_ARGUMENT == ncclInvalidArgument &&
                  INVALID_USAGE == ncclInvalidUsage && REMOTE_ERROR == ncclRemoteError,
              "the error codes disagree with nccl.h");
#endif

enum { PIECE = 1 << 18, BUFFER_BYTES = 64 << 20, PAUSE_MICROSECONDS = 200 };

typedef enum { ALL_REDUCE, REDUCE_SCATTER, ALL_GATHER } Collective;

// What all ranks must have alike in a collective. A replay keeps the number of the call that was captured.
typedef struct {
    uint64_t call;
    size_t count; // of the words that each rank gives
    bool captured;
    Collective collective;
} Terms;

typedef struct {
    _Atomic uint64_t arrivals; // at barriers
    atomic_bool taken, left;
    int ranks, device;
    Terms terms;
    float values[PIECE];
} Seat;

#define TABLE_BYTES (MAX_DEVICES * sizeof(Seat))

struct ncclComm {
    Object object;
    Seat *seats;
    int rank, ranks;
    uint64_t calls, sums;
    void *buffers; // device memory, taken at the first sum
    ncclResult_t state;
};

typedef struct {
    ncclComm_t comm;
    const float *from;
    float *to;
    Terms terms;
} Sum;

static const char *last_problem = "";

static ncclResult_t problem(ncclResult_t result, const char *text) {
    last_problem = text;
    return result;
}

// Like the real one, it waits for ever for a rank that has died.
static void barrier(ncclComm_t comm) {
    uint64_t arrivals = ++comm->seats[comm->rank].arrivals;
    for (const Seat *seat = comm->seats; seat < comm->seats + comm->ranks; seat++)
        while (seat->arrivals < arrivals) {
            if (seat->left && seat->arrivals < arrivals)
                violation("ncclAllReduce: rank %td has left without making this sum", seat - comm->seats);
            usleep(PAUSE_MICROSECONDS);
        }
}

static void compare_terms(Terms own, Terms theirs, int rank) {
    if (own.captured != theirs.captured)
        violation("ncclAllReduce: a sum is captured on only one of this rank and rank %d", rank);
    if (own.call != theirs.call || own.collective != theirs.collective)
        violation("ncclAllReduce: call %ju meets call %ju of rank %d, so the order or the graph differs",
                  (uintmax_t)own.call, (uintmax_t)theirs.call, rank);
    if (own.count != theirs.count)
        violation("ncclAllReduce: the count is %zu here and %zu on rank %d", own.count, theirs.count, rank);
}

static void run_sum(const void *arguments) {
    const Sum *sum = arguments;
    ncclComm_t comm = sum->comm;
    Seat *seats = comm->seats;
    object_check(comm, OBJECT_COMMUNICATOR);
    if (++comm->sums == settings()->link_fault_at && faults_apply_to(comm->object.device)) {
        comm->state = problem(REMOTE_ERROR, "the simulated link is down");
        schedule_stall();
        return;
    }
    seats[comm->rank].terms = sum->terms;
    const bool scatters = sum->terms.collective == REDUCE_SCATTER;
    const size_t share = sum->terms.count / (scatters ? comm->ranks : 1),
                 first = scatters ? comm->rank * share : 0;
    for (size_t done = 0; done == 0 || done < sum->terms.count; done += PIECE) {
        size_t some = (size_t)min64(PIECE, (int64_t)(sum->terms.count - done));
        memcpy(seats[comm->rank].values, sum->from + done, some * sizeof(float));
        barrier(comm);
        for (int rank = 0; rank < comm->ranks; rank++) {
            compare_terms(sum->terms, seats[rank].terms, rank);
            if (sum->terms.collective == ALL_GATHER)
                memcpy(sum->to + rank * sum->terms.count + done, seats[rank].values, some * sizeof(float));
            for (size_t i = done; sum->terms.collective != ALL_GATHER && i < done + some; i++)
                if (i >= first && i < first + share)
                    sum->to[i - first] = seats[rank].values[i - done] + (rank ? sum->to[i - first] : 0);
        }
        barrier(comm);
    }
}

// Returns whether the communicator is still there.
static bool serve_waiting_ranks(ncclComm_t comm) {
    LOCK();
    for (int rank = 0; comm->object.alive && rank < comm->ranks; rank++)
        if (comm->seats[rank].arrivals > comm->seats[comm->rank].arrivals)
            schedule_run_unobserved();
    return comm->object.alive;
}

// Streams run as late as they may, but a real one would not keep other ranks waiting while its host is busy.
static void *serve(void *comm) {
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    do
        usleep(10 * PAUSE_MICROSECONDS);
    while (serve_waiting_ranks(comm));
    return NULL;
}

ncclResult_t ncclGetVersion(int *version) {
    TRACE();
    *version = 22809;
    return NCCL_SUCCESS;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    TRACE();
    int file = memfd_create("cudasim-nccl", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, TABLE_BYTES) != 0)
        violation("ncclGetUniqueId: cannot make a file in memory");
    *uniqueId = (ncclUniqueId){0};
    snprintf(uniqueId->internal, sizeof uniqueId->internal, "/proc/%d/fd/%d", getpid(), file);
    return NCCL_SUCCESS;
}

static Seat *find_seats(ncclUniqueId id) {
    bool is_ours = memchr(id.internal, 0, sizeof id.internal) && strncmp(id.internal, "/proc/", 6) == 0;
    int file = is_ours ? open(id.internal, O_RDWR | O_CLOEXEC) : -1;
    Seat *seats = mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (seats == MAP_FAILED)
        violation("ncclCommInitRank: the id is not from ncclGetUniqueId");
    close(file);
    return seats;
}

static ncclResult_t meet(ncclComm_t comm) {
    Seat *seats = comm->seats;
    if (atomic_exchange(&seats[comm->rank].taken, true))
        violation("ncclCommInitRank: two processes are rank %d", comm->rank);
    seats[comm->rank].ranks = comm->ranks;
    seats[comm->rank].device = comm->object.device;
    barrier(comm);
    for (int rank = 0; rank < comm->ranks; rank++) {
        if (seats[rank].ranks != comm->ranks)
            violation("ncclCommInitRank: the ranks disagree on how many they are");
        for (int earlier = 0; earlier < rank; earlier++)
            if (seats[earlier].device == seats[rank].device)
                return problem(INVALID_USAGE, "two ranks have the same GPU");
    }
    return NCCL_SUCCESS;
}

static void leave(ncclComm_t comm) {
    comm->seats[comm->rank].left = true;
    munmap(comm->seats, TABLE_BYTES);
    object_destroy(&comm->object);
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    TRACE_WITH("rank=%d ranks=%d", rank, nranks);
    if (getenv("NCCL_DEBUG"))
        printf("NCCL INFO rank %d of %d\n", rank, nranks);
    if (!comm || rank < 0 || rank >= nranks || nranks > MAX_DEVICES)
        return problem(INVALID_ARGUMENT, "there is no such rank");
    *comm = NULL;
    if (device_status() != cudaSuccess || capture_forbid_unsafe_call() != cudaSuccess)
        return problem(CUDA_FAILED, "the device cannot be used now");
    ncclComm_t own = object_create(OBJECT_COMMUNICATOR, sizeof *own);
    *own = (struct ncclComm){own->object, find_seats(commId), rank, nranks};
    ncclResult_t result = meet(own);
    if (result != NCCL_SUCCESS) {
        leave(own);
        return result;
    }
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, own) != 0 || pthread_detach(thread) != 0)
        violation("ncclCommInitRank: cannot start a thread");
    *comm = own;
    return NCCL_SUCCESS;
}

// `count` is that of the smaller buffer, in words.
static ncclResult_t submit(Collective collective, const void *sendbuff, void *recvbuff, size_t count,
                           ncclComm_t comm, cudaStream_t stream) {
    static const char *const names[] = {"ncclAllReduce", "ncclReduceScatter", "ncclAllGather"};
    object_check_current(comm, OBJECT_COMMUNICATOR);
    stream_check(stream);
    object_check_current(stream, OBJECT_STREAM);
    const size_t sent = count * (collective == REDUCE_SCATTER ? comm->ranks : 1),
                 received = count * (collective == ALL_GATHER ? comm->ranks : 1);
    Span from = span_at(sendbuff, sent * sizeof(float)), to = span_at(recvbuff, received * sizeof(float));
    require_device_span(from, sizeof(float), "the source");
    require_device_span(to, sizeof(float), "the destination");
    const bool in_place = (const float *)sendbuff + (sent > count ? comm->rank * count : 0) ==
                          (const float *)recvbuff + (received > count ? comm->rank * count : 0);
    if (!in_place && spans_overlap(from, to))
        violation("%s: source and destination overlap, but are not the same", names[collective]);
    if (device_status() != cudaSuccess)
        return problem(CUDA_FAILED, cudaGetErrorName(device_status()));
    if (!comm->buffers && cudaMalloc(&comm->buffers, BUFFER_BYTES) != cudaSuccess)
        return problem(CUDA_FAILED, "cannot allocate buffers");

    Sum sum = {comm, sendbuff, recvbuff, {++comm->calls, sent, capture_includes(stream), collective}};
    Work *work = work_create(WORK_LIBRARY, names[collective], run_sum, &sum, sizeof sum);
    work_declare(work, from, false);
    work_declare(work, to, true);
    cudaError_t status = stream_submit(stream, work);
    return status == cudaSuccess ? NCCL_SUCCESS : problem(CUDA_FAILED, cudaGetErrorName(status));
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
    TRACE_WITH("count=%zu", count);
    if (datatype != NCCL_FLOAT32 || op != NCCL_SUM)
        violation("ncclAllReduce: only sums of floats are simulated");
    return submit(ALL_REDUCE, sendbuff, recvbuff, count, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
    TRACE_WITH("count=%zu", recvcount);
    if (datatype != NCCL_FLOAT32 || op != NCCL_SUM)
        violation("ncclReduceScatter: only sums of floats are simulated");
    return submit(REDUCE_SCATTER, sendbuff, recvbuff, recvcount, comm, stream);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
    TRACE_WITH("count=%zu", sendcount);
    if (datatype != NCCL_UINT8 || sendcount % sizeof(float))
        violation("ncclAllGather: only whole words of bytes are simulated");
    return submit(ALL_GATHER, sendbuff, recvbuff, sendcount / sizeof(float), comm, stream);
}

static bool is_sum_of(const Work *work, const void *comm) {
    return work->run == run_sum && ((const Sum *)work->arguments)->comm == comm;
}

static ncclResult_t destroy(ncclComm_t comm) {
    object_check(comm, OBJECT_COMMUNICATOR);
    if (device_status() == cudaSuccess && graphs_hold(is_sum_of, comm))
        violation("%s: a graph still holds one of its sums, so this would never return", current_call());
    cudaFree(comm->buffers); // which waits for all work
    leave(comm);
    return NCCL_SUCCESS;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    TRACE();
    return destroy(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    TRACE();
    return destroy(comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    TRACE();
    object_check(comm, OBJECT_COMMUNICATOR);
    *asyncError = comm->state;
    return NCCL_SUCCESS;
}

const char *ncclGetErrorString(ncclResult_t result) {
    static const char *const texts[] = {[NCCL_SUCCESS] = "no error",
                                        [CUDA_FAILED] = "unhandled cuda error",
                                        [INVALID_ARGUMENT] = "invalid argument",
                                        [INVALID_USAGE] = "invalid usage",
                                        [REMOTE_ERROR] = "remote error"};
    return result < COUNT_OF(texts) && texts[result] ? texts[result] : "unknown result code";
}

const char *ncclGetLastError(ncclComm_t comm) {
    TRACE();
    (void)comm;
    return last_problem;
}
