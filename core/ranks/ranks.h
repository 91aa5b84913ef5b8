// The processes that train one model together. Every function takes a NULL Ranks, or one without a transport,
// for a process on its own. Those that exchange anything must be called by all ranks, in the same order.
#pragma once

#include "core/base/pool.h"
#include "core/ranks/courier.h"
#include "core/ranks/watchdog.h"

typedef struct Ranks {
    Transport *transport;
    int rank, count;
    int local_rank, local_count; // on this machine
    int core_sharers;            // ranks here that may run on the same cores, this one included
    bool failed_together;        // so all can end in good order, and one message is enough
    double waited;               // seconds spent in exchanges

    Pool pool;
    RankPlace *places;
    Courier *courier;
    Watchdog *watchdog;
    Watched watched;
    RankActivity activity;
} Ranks;

// Takes over the transport. `on_loss` is called from another thread, with the error set, once a rank has died
// or hung; every rank then ends.
bool ranks_open(Ranks *ranks, Transport *transport, void (*on_loss)(void));
void ranks_close(Ranks *ranks);

// Ends every rank after a failure that the others know nothing of. However many fail in this way, rank 0
// calls `speak`, or else `on_loss`, with just one of their errors.
void ranks_abort(Ranks *ranks, void (*speak)(void));

// How long a rank may be silent. While `training`, that also limits the time from one exchange to the next.
void ranks_watch(Ranks *ranks, double seconds, bool training);

static inline int ranks_count(const Ranks *ranks) {
    return ranks ? ranks->count : 1;
}

// The first rank alone prints and saves.
static inline bool ranks_leads(const Ranks *ranks) {
    return !ranks || ranks->rank == 0;
}

bool ranks_gather(Ranks *ranks, const void *own, int64_t bytes, void *all);
bool ranks_broadcast(Ranks *ranks, void *data, int64_t bytes); // from rank 0
bool ranks_broadcast_from(Ranks *ranks, int sender, void *data, int64_t bytes);
bool ranks_sum(Ranks *ranks, double *values, int64_t count);
bool ranks_minimum(Ranks *ranks, int64_t *value);

// All ranks' items, one rank after the other, in the pool. `*count` goes from this rank's to that of all.
// This one needs a Ranks.
void *ranks_concatenate(Ranks *ranks, Pool *pool, const void *items, size_t size, int64_t *count);

// Rank 0's text, in the pool.
const char *ranks_broadcast_text(Ranks *ranks, Pool *pool, const char *text);

// Whether all ranks are `ok`. If not, each gets the error of the first that is not.
bool ranks_agree(Ranks *ranks, bool ok);

// Starts an exchange in the background.
bool ranks_start(Ranks *ranks, Parcel parcel);

// Waits until at most `pending` of those are unfinished.
bool ranks_await(Ranks *ranks, int pending);

// Waits for all of those, and then makes one more.
bool ranks_exchange(Ranks *ranks, Parcel parcel);
