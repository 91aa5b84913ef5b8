#include "core/ranks/ranks.h"

#include <string.h>
#include <unistd.h>

#include "core/base/hash.h"

static bool is_alone(const Ranks *ranks) {
    return !ranks || !ranks->transport;
}

static void begin_exchange(Ranks *ranks) {
    ranks->waited -= clock_seconds();
    ranks->activity.exchanges++;
    ranks->activity.waiting = true;
}

static bool end_exchange(Ranks *ranks, bool ok) {
    ranks->activity.waiting = false;
    ranks->waited += clock_seconds();
    return ok;
}

bool ranks_gather(Ranks *ranks, const void *own, int64_t bytes, void *all) {
    if (is_alone(ranks)) {
        for (int rank = 0; rank < ranks_count(ranks); rank++)
            memcpy((char *)all + rank * bytes, own, (size_t)bytes);
        return true;
    }
    begin_exchange(ranks);
    return end_exchange(ranks, ranks->transport->gather(ranks->transport, own, bytes, all));
}

bool ranks_broadcast(Ranks *ranks, void *data, int64_t bytes) {
    return ranks_broadcast_from(ranks, 0, data, bytes);
}

bool ranks_broadcast_from(Ranks *ranks, int sender, void *data, int64_t bytes) {
    if (is_alone(ranks))
        return true;
    begin_exchange(ranks);
    return end_exchange(ranks, ranks->transport->broadcast(ranks->transport, sender, data, bytes));
}

bool ranks_sum(Ranks *ranks, double *values, int64_t count) {
    if (is_alone(ranks))
        return true;
    begin_exchange(ranks);
    return end_exchange(ranks, ranks->transport->sum(ranks->transport, values, count, true));
}

bool ranks_start(Ranks *ranks, Parcel parcel) {
    return is_alone(ranks) || !parcel.kind ||
           ((ranks->courier || (ranks->courier = courier_start(ranks->transport))) &&
            courier_add(ranks->courier, parcel));
}

bool ranks_await(Ranks *ranks, int pending) {
    if (is_alone(ranks) || !ranks->courier)
        return true;
    begin_exchange(ranks);
    return end_exchange(ranks, courier_wait(ranks->courier, pending));
}

bool ranks_exchange(Ranks *ranks, Parcel parcel) {
    if (is_alone(ranks))
        return true;
    begin_exchange(ranks);
    return end_exchange(ranks, (!ranks->courier || courier_wait(ranks->courier, 0)) &&
                                   parcel_exchange(ranks->transport, parcel));
}

bool ranks_minimum(Ranks *ranks, int64_t *value) {
    Pool pool = {0};
    int64_t *all = POOL_NEW(&pool, int64_t, ranks_count(ranks));
    bool ok = all && ranks_gather(ranks, value, sizeof *value, all);
    for (int rank = 0; ok && rank < ranks_count(ranks); rank++)
        *value = min64(*value, all[rank]);
    pool_free(&pool);
    return ok;
}

void *ranks_concatenate(Ranks *ranks, Pool *pool, const void *items, size_t size, int64_t *count) {
    int64_t *counts = POOL_NEW(pool, int64_t, ranks->count);
    if (!counts || !ranks_gather(ranks, count, sizeof *count, counts))
        return NULL;
    *count = 0;
    for (int rank = 0; rank < ranks->count; rank++)
        *count += counts[rank];
    char *all = pool_alloc(pool, (size_t)*count, size), *next = all;
    for (int rank = 0; all && rank < ranks->count; rank++) {
        const int64_t bytes = counts[rank] * (int64_t)size;
        if (bytes && rank == ranks->rank)
            memcpy(next, items, (size_t)bytes);
        if (bytes && !ranks_broadcast_from(ranks, rank, next, bytes))
            return NULL;
        next += bytes;
    }
    return all;
}

const char *ranks_broadcast_text(Ranks *ranks, Pool *pool, const char *text) {
    int64_t length = ranks_leads(ranks) ? (int64_t)strlen(text) : 0;
    char *copy = ranks_broadcast(ranks, &length, sizeof length) ? POOL_NEW(pool, char, length + 1) : NULL;
    if (copy && ranks_leads(ranks))
        memcpy(copy, text, (size_t)length + 1);
    return copy && ranks_broadcast(ranks, copy, length) ? copy : NULL;
}

bool ranks_agree(Ranks *ranks, bool ok) {
    if (is_alone(ranks) || ranks->failed_together)
        return ok;
    Error own = ok ? (Error){0} : *error_last();
    int64_t first = ok ? ranks->count : ranks->rank;
    Pool pool = {0};
    if (!ranks_minimum(ranks, &first) || first == ranks->count)
        return first == ranks->count;
    Error *all = POOL_NEW(&pool, Error, ranks->count);
    ranks->failed_together = all && ranks_gather(ranks, &own, sizeof own, all);
    if (ranks->failed_together)
        *error_last() = all[first];
    if (ranks->failed_together && first > 0)
        error_prepend("rank %d on %s: ", (int)first, ranks->places[first].host);
    pool_free(&pool);
    return false;
}

static bool find_places(Ranks *ranks, RankPlace *places) {
    RankPlace own = {0};
    cpu_set_t cores = {0};
    gethostname(own.host, sizeof own.host - 1);
    sched_getaffinity(0, sizeof cores, &cores);
    own.cores = hash_of(&cores, sizeof cores);
    if (!ranks_gather(ranks, &own, sizeof own, places))
        return false;
    for (int rank = 0; rank < ranks->count; rank++) {
        bool is_here = strcmp(places[rank].host, own.host) == 0;
        ranks->local_rank += is_here && rank < ranks->rank;
        ranks->local_count += is_here;
        ranks->core_sharers += is_here && places[rank].cores == own.cores;
    }
    return true;
}

bool ranks_open(Ranks *ranks, Transport *transport, void (*on_loss)(void)) {
    *ranks = (Ranks){transport, transport->rank, transport->count};
    ranks->places = POOL_NEW(&ranks->pool, RankPlace, ranks->count);
    ranks->watched = (Watched){.transport = transport,
                               .rank = ranks->rank,
                               .count = ranks->count,
                               .places = ranks->places,
                               .activity = &ranks->activity};
    ranks->watchdog = ranks->places ? watchdog_start(&ranks->pool, &ranks->watched, on_loss) : NULL;
    return ranks->watchdog && find_places(ranks, ranks->places);
}

void ranks_watch(Ranks *ranks, double seconds, bool training) {
    if (!is_alone(ranks))
        watchdog_set(ranks->watchdog, seconds, training);
}

void ranks_abort(Ranks *ranks, void (*speak)(void)) {
    if (ranks->rank > 0 && ranks->watchdog)
        watchdog_report_failure(ranks->watchdog);
    watchdog_stop(ranks->watchdog);
    speak();
    if (!is_alone(ranks))
        ranks->transport->abort(ranks->transport, (int)error_last()->kind);
}

void ranks_close(Ranks *ranks) {
    if (is_alone(ranks))
        return;
    courier_stop(ranks->courier);
    watchdog_stop(ranks->watchdog);
    ranks->transport->close(ranks->transport);
    pool_free(&ranks->pool);
    *ranks = (Ranks){.count = 1};
}
