#include "core/ranks/watchdog.h"

#include <math.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "core/base/text.h"

static const double beat_seconds = 0.25, second_opinion_seconds = 2;

struct Watchdog {
    const Watched *ranks;
    void (*on_loss)(void);
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    double limit;
    bool training, stopping;

    // Time is counted in this thread's own beats, so a job that is suspended whole loses nothing by it.
    RankStatus own, *all, *before;
    int64_t *silent; // by rank: since its last beat
    int64_t stuck;   // since this rank's last exchange began
};

// Puts the rank before the error. Like `fail`, it returns false.
static bool name_rank(const Watched *ranks, int rank) {
    error_prepend("rank %d on %s ", rank, ranks->places[rank].host);
    return false;
}

// Of the ranks that keep the others waiting, the one furthest behind.
static int find_laggard(const Watchdog *dog) {
    int laggard = 0;
    for (int rank = 1; rank < dog->ranks->count; rank++)
        if (2 * dog->all[rank].exchanges + dog->all[rank].waiting <
            2 * dog->all[laggard].exchanges + dog->all[laggard].waiting)
            laggard = rank;
    return laggard;
}

static bool explain_standstill(const Watchdog *dog) {
    ShortText limit = format_duration(dog->limit);
    int waiting = 0;
    for (int rank = 0; rank < dog->ranks->count; rank++)
        waiting += dog->all[rank].waiting;
    if (!waiting)
        return fail("no rank has finished a step for %s; if a step takes that long, raise rank_timeout",
                    limit.text);
    if (dog->all[find_laggard(dog)].waiting)
        return fail("the ranks have waited %s for one another (rank_timeout), so the network between them "
                    "has failed",
                    limit.text);
    fail("has kept the others waiting for %s; if its work takes that long, raise rank_timeout", limit.text);
    return name_rank(dog->ranks, find_laggard(dog));
}

static bool none_has_failed(const Watchdog *dog) {
    for (int rank = 1; dog->ranks->rank == 0 && rank < dog->ranks->count; rank++)
        if (dog->all[rank].failure.kind) {
            *error_last() = dog->all[rank].failure;
            error_prepend("rank %d on %s: ", rank, dog->ranks->places[rank].host);
            return false;
        }
    return true;
}

// Rank 1 waits longer, so that it speaks only where rank 0 cannot.
static bool all_keep_up(Watchdog *dog) {
    const Watched *ranks = dog->ranks;
    const double beats = (dog->limit + ranks->rank * second_opinion_seconds) / beat_seconds;
    int quietest = 0;
    for (int rank = 0; rank < ranks->count; rank++) {
        int ended = dog->all[rank].ended;
        if (ended > 0)
            fail("ended with status %d", ended - 1);
        if (ended < 0)
            fail("was killed (%s)", strsignal(-ended));
        if (ended)
            return name_rank(ranks, rank);
        dog->silent[rank] = dog->all[rank].beats == dog->before[rank].beats ? dog->silent[rank] + 1 : 0;
        quietest = dog->silent[rank] > dog->silent[quietest] ? rank : quietest;
    }
    dog->stuck = dog->training && dog->all[ranks->rank].exchanges == dog->before[ranks->rank].exchanges
                     ? dog->stuck + 1
                     : 0;
    memcpy(dog->before, dog->all, (size_t)ranks->count * sizeof *dog->all);
    if ((double)dog->silent[quietest] > beats) {
        fail("has not been heard from for %s (rank_timeout)", format_duration(dog->limit).text);
        return name_rank(ranks, quietest);
    }
    // A rank that has been silent for a while is the likelier cause, and will soon be named above.
    const bool is_falling_silent = (double)dog->silent[quietest] > beats / 2 + 1;
    return (double)dog->stuck <= beats + 2 || is_falling_silent || explain_standstill(dog);
}

static void end_job(const Watchdog *dog) {
    if (dog->training)
        error_append(". Any checkpoint so far is whole, and --resume goes on from it");
    dog->on_loss();
    dog->ranks->transport->abort(dog->ranks->transport, (int)error_last()->kind);
}

static void *watch(void *argument) {
    Watchdog *dog = argument;
    const Watched *ranks = dog->ranks;
    pthread_mutex_lock(&dog->lock);
    while (!dog->stopping) {
        dog->own.beats++;
        dog->own.exchanges = ranks->activity->exchanges;
        dog->own.waiting = ranks->activity->waiting;
        ranks->transport->share_status(ranks->transport, &dog->own, dog->all);
        dog->all[ranks->rank] = dog->own;
        if (ranks->rank < 2 && !(none_has_failed(dog) && all_keep_up(dog)))
            end_job(dog);
        double next = clock_seconds() + beat_seconds;
        struct timespec until = {(time_t)next, (long)(1e9 * (next - floor(next)))};
        while (!dog->stopping && pthread_cond_timedwait(&dog->changed, &dog->lock, &until) == 0)
            continue;
    }
    pthread_mutex_unlock(&dog->lock);
    return NULL;
}

Watchdog *watchdog_start(Pool *pool, const Watched *ranks, void (*on_loss)(void)) {
    const double until_config_is_read = 300;
    Watchdog *dog = POOL_NEW(pool, Watchdog, 1);
    if (!dog)
        return NULL;
    *dog = (Watchdog){.ranks = ranks,
                      .on_loss = on_loss,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .limit = until_config_is_read,
                      .all = POOL_NEW(pool, RankStatus, ranks->count),
                      .before = POOL_NEW(pool, RankStatus, ranks->count),
                      .silent = POOL_NEW(pool, int64_t, ranks->count)};
    if (!dog->all || !dog->before || !dog->silent)
        return NULL;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&dog->changed, &attributes);
    int status = pthread_create(&dog->thread, NULL, watch, dog);
    if (status != 0)
        fail("cannot start the thread that watches the ranks: %s", strerror(status));
    return status == 0 ? dog : NULL;
}

void watchdog_set(Watchdog *watchdog, double seconds, bool training) {
    pthread_mutex_lock(&watchdog->lock);
    watchdog->limit = seconds;
    watchdog->training = training;
    pthread_mutex_unlock(&watchdog->lock);
}

void watchdog_report_failure(Watchdog *watchdog) {
    pthread_mutex_lock(&watchdog->lock);
    watchdog->own.failure = *error_last();
    pthread_mutex_unlock(&watchdog->lock);
    for (;;)
        pause();
}

void watchdog_stop(Watchdog *watchdog) {
    if (!watchdog)
        return;
    pthread_mutex_lock(&watchdog->lock);
    watchdog->stopping = true;
    pthread_cond_signal(&watchdog->changed);
    pthread_mutex_unlock(&watchdog->lock);
    pthread_join(watchdog->thread, NULL);
}
