// The transport over MPI. Every call into it returns at once and is made under one lock, so that the
// watchdog's thread can speak while another thread waits, and a library need only allow one thread at a time.
#include "kernels/mpi/plugin.h"

#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "generated/interface.h"

enum { WATCHERS = 2, STATUS_TAG = 1, LARGEST_PIECE = 1 << 28 };
// Of a sum: what stays in cache, and what takes one round.
enum { PIECE_BYTES = 2 << 20, FEW_BYTES = 16 << 10 };

// A process can start MPI only once.
static struct {
    Transport transport;
    Error *(*errors)(void);
    pthread_mutex_t lock;
    atomic_int wanted; // by the watchdog, which a thread that only polls would otherwise never let in
    char *rows;        // the terms of a sum
    RankStatus sent[WATCHERS];
    MPI_Request sending[WATCHERS];
} mpi = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool fail_with(ErrorKind kind, const char *what, const char *detail) {
    Error *error = mpi.errors();
    error->kind = kind;
    snprintf(error->message, sizeof error->message, "%s%s", what, detail);
    return false;
}

// The caller holds the lock, and has started the request with this result.
static bool finish(int status, MPI_Request *request) {
    char text[MPI_MAX_ERROR_STRING] = "";
    double start = clock_seconds();
    for (int done = 0; status == MPI_SUCCESS &&
                       (status = MPI_Test(request, &done, MPI_STATUS_IGNORE)) == MPI_SUCCESS && !done;) {
        pthread_mutex_unlock(&mpi.lock);
        do
            transport_pause(&mpi.transport, start);
        while (mpi.wanted);
        pthread_mutex_lock(&mpi.lock);
    }
    if (status != MPI_SUCCESS)
        MPI_Error_string(status, text, &(int){0});
    pthread_mutex_unlock(&mpi.lock);
    return status == MPI_SUCCESS || fail_with(ERROR_SYSTEM, "MPI could not reach another rank: ", text);
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows MPI_Wait, but not MPI_Test

static bool gather(Transport *transport, const void *own, int64_t bytes, void *all) {
    (void)transport;
    MPI_Request request;
    pthread_mutex_lock(&mpi.lock);
    return finish(
        MPI_Iallgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, MPI_COMM_WORLD, &request),
        &request);
}

static bool broadcast(Transport *transport, int sender, void *data, int64_t bytes) {
    (void)transport;
    bool ok = true;
    for (int64_t done = 0; ok && done < bytes; done += LARGEST_PIECE) {
        MPI_Request request;
        pthread_mutex_lock(&mpi.lock);
        ok = finish(MPI_Ibcast((char *)data + done, (int)min64(LARGEST_PIECE, bytes - done), MPI_BYTE, sender,
                               MPI_COMM_WORLD, &request),
                    &request);
    }
    return ok;
}

// Of the rows of `count` values that have arrived, one from each rank.
static void add_rows(void *sums, int64_t count, bool doubles) {
    const int64_t bytes = count * (int64_t)(doubles ? sizeof(double) : sizeof(float));
    memcpy(sums, mpi.rows, (size_t)bytes);
    for (int rank = 1; rank < mpi.transport.count; rank++)
        transport_add(sums, mpi.rows + rank * bytes, (Range){0, count}, doubles);
}

// Each rank adds up one part, of `count` values, and hands its sums to the others.
static bool sum_parts(char *values, int64_t count, bool doubles) {
    const int bytes = (int)count * (int)(doubles ? sizeof(double) : sizeof(float));
    MPI_Request request;
    pthread_mutex_lock(&mpi.lock);
    if (!finish(MPI_Ialltoall(values, bytes, MPI_BYTE, mpi.rows, bytes, MPI_BYTE, MPI_COMM_WORLD, &request),
                &request))
        return false;
    add_rows(values + (int64_t)mpi.transport.rank * bytes, count, doubles);
    pthread_mutex_lock(&mpi.lock);
    return finish(
        MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, values, bytes, MPI_BYTE, MPI_COMM_WORLD, &request),
        &request);
}

// MPI_Iallreduce promises no order, and in place Open MPI's sends everything through rank 0. This way a rank
// sends less than twice its values, however many ranks there are.
static bool sum(Transport *transport, void *values, int64_t count, bool doubles) {
    const int64_t size = doubles ? sizeof(double) : sizeof(float), ranks = transport->count;
    char *rest = values;
    while (count >= ranks && count * size * ranks > FEW_BYTES) {
        int64_t part = min64(count, PIECE_BYTES / size) / ranks;
        if (!sum_parts(rest, part, doubles))
            return false;
        rest += part * ranks * size;
        count -= part * ranks;
    }
    if (count && !gather(transport, rest, count * size, mpi.rows))
        return false;
    add_rows(rest, count, doubles);
    return true;
}

// A piece of `bytes` in each share. The caller holds the lock, and may free the type once the request is
// made.
static MPI_Datatype piece_of_shares(int64_t bytes, int64_t share_bytes) {
    MPI_Datatype piece, spaced;
    MPI_Type_contiguous((int)bytes, MPI_BYTE, &piece);
    MPI_Type_create_resized(piece, 0, share_bytes, &spaced);
    MPI_Type_free(&piece);
    MPI_Type_commit(&spaced);
    return spaced;
}

static bool reduce_scatter(Transport *transport, float *values, int64_t share_count) {
    const int64_t size = sizeof(float), piece = max64(1, PIECE_BYTES / size / transport->count);
    for (int64_t done = 0; done < share_count; done += piece) {
        const int64_t some = min64(piece, share_count - done);
        MPI_Request request;
        pthread_mutex_lock(&mpi.lock);
        MPI_Datatype type = piece_of_shares(some * size, share_count * size);
        const int status = MPI_Ialltoall(values + done, 1, type, mpi.rows, (int)(some * size), MPI_BYTE,
                                         MPI_COMM_WORLD, &request);
        MPI_Type_free(&type);
        if (!finish(status, &request))
            return false;
        add_rows(values + transport->rank * share_count + done, some, false);
    }
    return true;
}

static bool all_gather(Transport *transport, void *values, int64_t share_bytes) {
    (void)transport;
    for (int64_t done = 0; done < share_bytes; done += LARGEST_PIECE) {
        MPI_Request request;
        pthread_mutex_lock(&mpi.lock);
        MPI_Datatype type = piece_of_shares(min64(LARGEST_PIECE, share_bytes - done), share_bytes);
        const int status = MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, (char *)values + done, 1, type,
                                          MPI_COMM_WORLD, &request);
        MPI_Type_free(&type);
        if (!finish(status, &request))
            return false;
    }
    return true;
}

static void share_status(Transport *transport, const RankStatus *own, RankStatus *all) {
    mpi.wanted++;
    pthread_mutex_lock(&mpi.lock);
    for (int watcher = 0, gone = 0; watcher < WATCHERS; watcher++)
        if (watcher != transport->rank &&
            MPI_Test(&mpi.sending[watcher], &gone, MPI_STATUS_IGNORE) == MPI_SUCCESS && gone) {
            mpi.sent[watcher] = *own;
            MPI_Isend(&mpi.sent[watcher], sizeof *own, MPI_BYTE, watcher, STATUS_TAG, MPI_COMM_WORLD,
                      &mpi.sending[watcher]);
        }
    // A probe that finds nothing may still be what brings a message in.
    MPI_Status message;
    for (int found = 0, misses = 0; misses < 2 && MPI_Iprobe(MPI_ANY_SOURCE, STATUS_TAG, MPI_COMM_WORLD,
                                                             &found, &message) == MPI_SUCCESS;
         misses = found ? 0 : misses + 1)
        if (found)
            MPI_Recv(&all[message.MPI_SOURCE], sizeof *all, MPI_BYTE, message.MPI_SOURCE, STATUS_TAG,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    pthread_mutex_unlock(&mpi.lock);
    mpi.wanted--;
}

// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static void abort_ranks(Transport *transport, int exit_status) {
    (void)transport;
    mpi.wanted++;
    pthread_mutex_lock(&mpi.lock);
    MPI_Abort(MPI_COMM_WORLD, exit_status);
    _exit(exit_status);
}

static void close_mpi(Transport *transport) {
    (void)transport;
    for (int watcher = 0; watcher < WATCHERS; watcher++)
        if (mpi.sending[watcher] != MPI_REQUEST_NULL)
            MPI_Request_free(&mpi.sending[watcher]);
    MPI_Finalize();
    free(mpi.rows);
}

static bool start_mpi(const char *interface) {
    int threading = MPI_THREAD_SINGLE;
    if (strcmp(interface, PLUGIN_INTERFACE) != 0)
        return fail_with(ERROR_INPUT,
                         "trainer-mpi.so was built for another version of trainer; run make again", "");
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading) != MPI_SUCCESS ||
        threading < MPI_THREAD_SERIALIZED)
        return fail_with(ERROR_SYSTEM, "MPI does not start, or was built without support for threads", "");
    mpi.transport = (Transport){.count = 1,
                                .gather = gather,
                                .broadcast = broadcast,
                                .sum = sum,
                                .reduce_scatter = reduce_scatter,
                                .all_gather = all_gather,
                                .share_status = share_status,
                                .abort = abort_ranks,
                                .close = close_mpi};
    mpi.sending[0] = mpi.sending[1] = MPI_REQUEST_NULL;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &mpi.transport.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &mpi.transport.count);
    const int64_t ranks = mpi.transport.count;
    mpi.rows = malloc((size_t)max64(PIECE_BYTES, ranks * ranks * (int64_t)sizeof(double)));
    return mpi.rows || fail_with(ERROR_SYSTEM, "out of memory", "");
}

__attribute__((visibility("default"))) Transport *trainer_mpi_plugin(const char *interface,
                                                                     Error *(*errors)(void)) {
    mpi.errors = errors;
    return start_mpi(interface) ? &mpi.transport : NULL;
}
