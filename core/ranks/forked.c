#include "core/ranks/forked.h"

#include <errno.h>
#include <signal.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SLOT_BYTES = 1 << 20 };

// One rank's part of the shared memory.
typedef struct {
    alignas(CACHE_LINE) _Atomic int64_t arrivals; // at barriers
    alignas(CACHE_LINE) _Atomic int64_t beats, exchanges, waiting;
    atomic_int process;
    atomic_int abort_status; // in rank 0's seat: what another rank has asked it to end with
    atomic_bool closed, has_failed;
    Error failure;
    alignas(CACHE_LINE) char slot[SLOT_BYTES];
} Seat;

typedef struct {
    Transport transport;
    Seat *seats;
} Forked;

static void barrier(Forked *forked) {
    int64_t arrivals = ++forked->seats[forked->transport.rank].arrivals;
    double start = clock_seconds();
    for (int rank = 0; rank < forked->transport.count; rank++)
        while (forked->seats[rank].arrivals < arrivals)
            transport_pause(&forked->transport, start);
}

// The senders each give `bytes`, which arrive side by side.
static bool exchange(Forked *forked, Range senders, const char *own, int64_t bytes, char *all) {
    const int rank = forked->transport.rank;
    for (int64_t done = 0; done < bytes; done += SLOT_BYTES) {
        size_t some = (size_t)min64(SLOT_BYTES, bytes - done);
        if (rank >= senders.begin && rank < senders.end)
            memcpy(forked->seats[rank].slot, own + done, some);
        barrier(forked);
        for (int64_t sender = senders.begin; sender < senders.end; sender++) {
            char *place = all + (sender - senders.begin) * bytes;
            if (sender != rank || place != own)
                memcpy(place + done, forked->seats[sender].slot, some);
        }
        barrier(forked);
    }
    return true;
}

static bool gather(Transport *transport, const void *own, int64_t bytes, void *all) {
    return exchange((Forked *)transport, (Range){0, transport->count}, own, bytes, all);
}

static bool broadcast(Transport *transport, int sender, void *data, int64_t bytes) {
    return exchange((Forked *)transport, (Range){sender, sender + 1}, data, bytes, data);
}

static bool all_gather(Transport *transport, void *values, int64_t share_bytes) {
    return gather(transport, (char *)values + transport->rank * share_bytes, share_bytes, values);
}

// A slot takes a piece of every share.
static bool reduce_scatter(Transport *transport, float *values, int64_t share_count) {
    Forked *forked = (Forked *)transport;
    const int64_t size = sizeof(float), piece = SLOT_BYTES / size / transport->count, own = transport->rank;
    for (int64_t done = 0; done < share_count; done += piece) {
        const int64_t some = min64(piece, share_count - done);
        float *sums = values + own * share_count + done;
        for (int rank = 0; rank < transport->count; rank++)
            memcpy(forked->seats[own].slot + rank * piece * size, values + rank * share_count + done,
                   (size_t)(some * size));
        barrier(forked);
        memcpy(sums, forked->seats->slot + own * piece * size, (size_t)(some * size));
        for (int rank = 1; rank < transport->count; rank++)
            transport_add(sums, forked->seats[rank].slot + own * piece * size, (Range){0, some}, false);
        barrier(forked);
    }
    return true;
}

// Each rank adds up its own part of a piece, in rank 0's slot.
static bool sum(Transport *transport, void *values, int64_t count, bool doubles) {
    Forked *forked = (Forked *)transport;
    const int64_t size = doubles ? sizeof(double) : sizeof(float);
    for (int64_t done = 0; done < count; done += SLOT_BYTES / size) {
        int64_t some = min64(SLOT_BYTES / size, count - done);
        memcpy(forked->seats[transport->rank].slot, (char *)values + done * size, (size_t)(some * size));
        barrier(forked);
        for (int rank = 1; rank < transport->count; rank++)
            transport_add(forked->seats->slot, forked->seats[rank].slot,
                          even_share(some, transport->count, transport->rank), doubles);
        barrier(forked);
        memcpy((char *)values + done * size, forked->seats->slot, (size_t)(some * size));
        barrier(forked);
    }
    return true;
}

// The child is left to be waited for, so that its number cannot pass to another process.
static int how_it_ended(const Seat *seat) {
    siginfo_t ending = {0};
    if (seat->closed || waitid(P_PID, (id_t)seat->process, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 ||
        !ending.si_pid || seat->closed)
        return 0;
    return ending.si_code == CLD_EXITED ? 1 + ending.si_status : -ending.si_status;
}

// Rank 0 outlives the others, so that the job is over when its exit status arrives. Only a rank 0 that does
// not answer is killed, and the rest then die with it.
static void abort_ranks(Transport *transport, int exit_status) {
    enum { TRIES = 200, PAUSE_MICROSECONDS = 10000 };
    Seat *seats = ((Forked *)transport)->seats;
    if (transport->rank > 0) {
        seats->abort_status = exit_status;
        kill(seats->process, SIGCONT);
        for (int tries = 0; tries < TRIES; tries++)
            usleep(PAUSE_MICROSECONDS);
        kill(seats->process, SIGKILL);
        _exit(exit_status);
    }
    for (int rank = 1; rank < transport->count; rank++)
        kill(seats[rank].process, SIGKILL);
    for (int rank = 1, tries = 0; rank < transport->count; rank++)
        while (waitpid(seats[rank].process, NULL, WNOHANG) == 0 && tries++ < TRIES)
            usleep(PAUSE_MICROSECONDS);
    _exit(exit_status);
}

static void share_status(Transport *transport, const RankStatus *own, RankStatus *all) {
    Seat *seats = ((Forked *)transport)->seats, *seat = &seats[transport->rank];
    if (transport->rank == 0 && seat->abort_status)
        abort_ranks(transport, seat->abort_status);
    seat->beats = own->beats;
    seat->exchanges = own->exchanges;
    seat->waiting = own->waiting;
    if (own->failure.kind && !seat->has_failed) {
        seat->failure = own->failure;
        seat->has_failed = true;
    }
    for (int rank = 0; rank < transport->count; rank++)
        all[rank] = (RankStatus){seats[rank].beats, seats[rank].exchanges, (int32_t)seats[rank].waiting,
                                 transport->rank == 0 && rank > 0 ? how_it_ended(&seats[rank]) : 0,
                                 seats[rank].has_failed ? seats[rank].failure : (Error){0}};
}

static void close_forked(Transport *transport) {
    Seat *seats = ((Forked *)transport)->seats;
    seats[transport->rank].closed = true;
    for (int rank = 1; transport->rank == 0 && rank < transport->count; rank++)
        TEMP_FAILURE_RETRY(waitpid(seats[rank].process, NULL, 0));
    munmap(seats, (size_t)transport->count * sizeof *seats);
    free(transport);
}

Transport *fork_ranks(int count) {
    Forked *forked = malloc(sizeof *forked);
    Seat *seats = forked ? mmap(NULL, (size_t)count * sizeof *seats, PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0)
                         : MAP_FAILED;
    if (seats == MAP_FAILED) {
        free(forked);
        fail("out of memory");
        return NULL;
    }
    *forked = (Forked){{.count = count,
                        .gather = gather,
                        .broadcast = broadcast,
                        .sum = sum,
                        .reduce_scatter = reduce_scatter,
                        .all_gather = all_gather,
                        .share_status = share_status,
                        .abort = abort_ranks,
                        .close = close_forked},
                       seats};
    seats->process = getpid();
    signal(SIGCHLD, SIG_DFL); // were it inherited as ignored, a rank's end would leave no trace
    fflush(NULL);
    for (int rank = 1; rank < count; rank++) {
        pid_t child = fork();
        if (child < 0) {
            fail("cannot start rank %d: %s", rank, strerror(errno));
            munmap(seats, (size_t)count * sizeof *seats);
            free(forked);
            return NULL;
        }
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            if (getppid() != seats->process)
                _exit(ERROR_SYSTEM);
            forked->transport.rank = rank;
            break;
        }
        seats[rank].process = child;
    }
    return &forked->transport;
}
