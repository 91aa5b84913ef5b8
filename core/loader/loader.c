#include "core/loader/loader.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/graph/program.h"

enum { SLOT_BYTES = 2 << 20 };

struct Loader {
    Pool pool;
    Backend *backend;
    LoaderJob job;
    PassLayout layout;
    int slot_passes;
    Feed feed;
    pthread_t thread;

    // The loader thread's own, where there is one.
    PassReader reader;

    // Shared, under the lock.
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int filled[2];   // passes in each slot; 0 while it is the loader thread's
    int64_t granted; // the step before which it stops, for now
    bool ended;      // nothing more will be filled, for the reason in `error`
    Error error;
    atomic_bool stopping;

    // The consumer's own.
    int slot, used, available;
    double waited;
};

// Not cut down to whole passes, or a larger batch could seem to take less memory.
static int64_t slot_bytes(const LoaderJob *job) {
    enum { SHARES_OF_LIMIT = 64 };
    int64_t bytes = job->memory_limit ? min64(SLOT_BYTES, job->memory_limit / SHARES_OF_LIMIT) : SLOT_BYTES;
    return max64(loader_layout(job).bytes, bytes - bytes % TENSOR_ALIGNMENT);
}

int64_t loader_bytes(const Backend *backend, const LoaderJob *job) {
    return 2 * slot_bytes(job) +
           (backend->feed_upload ? feed_bytes_in_hand(slot_bytes(job), loader_layout(job).bytes) : 0);
}

static bool has_more(const Loader *loader) {
    return loader->reader.step < loader->job.steps.end && !loader->stopping;
}

static void *load_slots(void *argument) {
    Loader *loader = argument;
    bool ok = true;
    for (int slot = 0; ok && has_more(loader); slot ^= 1) {
        pthread_mutex_lock(&loader->lock);
        while ((loader->filled[slot] || loader->reader.step == loader->granted) && !loader->stopping)
            pthread_cond_wait(&loader->changed, &loader->lock);
        const int64_t granted = loader->granted;
        pthread_mutex_unlock(&loader->lock);
        int count = 0;
        while (ok && count < loader->slot_passes && loader->reader.step < granted && has_more(loader)) {
            ok = pass_reader_next(&loader->reader,
                                  (char *)loader->feed.host[slot] + count * loader->layout.bytes);
            count += ok;
        }
        pthread_mutex_lock(&loader->lock);
        loader->filled[slot] = count;
        pthread_mutex_unlock(&loader->lock);
        pthread_cond_signal(&loader->changed);
    }
    if (ok)
        fail("the loader was asked for more than it was told to load");
    pthread_mutex_lock(&loader->lock);
    loader->error = *error_last();
    loader->ended = true;
    pthread_mutex_unlock(&loader->lock);
    pthread_cond_signal(&loader->changed);
    return NULL;
}

Loader *loader_start(Backend *backend, const LoaderJob *job) {
    Pool pool = {0};
    Loader *loader = POOL_NEW(&pool, Loader, 1);
    if (!loader)
        return NULL;
    PassLayout layout = loader_layout(job);
    *loader = (Loader){.backend = backend,
                       .job = *job,
                       .layout = layout,
                       .slot_passes = (int)(slot_bytes(job) / layout.bytes),
                       .feed = {.bytes = slot_bytes(job), .pass_bytes = layout.bytes},
                       .granted = job->awaits_grants ? job->steps.begin : INT64_MAX,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER};
    loader->job.loads_on_demand = backend->loading == LOADING_ON_DEMAND;
    if (loader->job.loads_on_demand)
        loader->job.threads = backend->threads;
    if (pass_reader_open(&pool, &loader->reader, &loader->job) &&
        backend->feed_open(backend, &loader->feed)) {
        loader->pool = pool;
        int status =
            loader->job.loads_on_demand ? 0 : pthread_create(&loader->thread, NULL, load_slots, loader);
        if (status == 0)
            return loader;
        fail("cannot start the loader thread: %s", strerror(status));
        backend->feed_close(backend, &loader->feed);
    }
    pool_free(&pool);
    return NULL;
}

void loader_stop(Loader *loader) {
    if (!loader)
        return;
    pthread_mutex_lock(&loader->lock);
    loader->stopping = true;
    pthread_mutex_unlock(&loader->lock);
    pthread_cond_signal(&loader->changed);
    if (!loader->job.loads_on_demand)
        pthread_join(loader->thread, NULL);
    loader->backend->feed_close(loader->backend, &loader->feed);
    Pool pool = loader->pool; // the loader itself is in it
    pool_free(&pool);
}

const LoaderJob *loader_job(const Loader *loader) {
    return &loader->job;
}

void loader_grant(Loader *loader, int64_t end) {
    pthread_mutex_lock(&loader->lock);
    loader->granted = end;
    pthread_mutex_unlock(&loader->lock);
    pthread_cond_signal(&loader->changed);
}

// Hands the used slot back, and waits for the other.
static bool swap_slots(Loader *loader) {
    Backend *backend = loader->backend;
    if (loader->available && backend->feed_recycle &&
        !backend->feed_recycle(backend, &loader->feed, loader->slot))
        return false;
    double start = clock_seconds();
    pthread_mutex_lock(&loader->lock);
    if (loader->available) {
        loader->filled[loader->slot] = 0;
        loader->slot ^= 1;
        pthread_cond_signal(&loader->changed);
    }
    while (!loader->filled[loader->slot] && !loader->ended)
        pthread_cond_wait(&loader->changed, &loader->lock);
    loader->available = loader->filled[loader->slot];
    loader->used = 0;
    if (!loader->available)
        *error_last() = loader->error;
    pthread_mutex_unlock(&loader->lock);
    loader->waited += clock_seconds() - start;
    return loader->available &&
           (!backend->feed_upload || backend->feed_upload(backend, &loader->feed, loader->slot,
                                                          loader->available * loader->layout.bytes));
}

// Always into the same place, which so stays in the cache.
static bool load_now(Loader *loader) {
    assert(has_more(loader) && loader->reader.step < loader->granted);
    const double start = clock_seconds();
    const bool ok = pass_reader_next(&loader->reader, loader->feed.host[0]);
    loader->used = 0;
    loader->available = ok;
    loader->waited += clock_seconds() - start;
    return ok;
}

void *loader_next(Loader *loader) {
    if (loader->used == loader->available && !(loader->job.loads_on_demand ? load_now : swap_slots)(loader))
        return NULL;
    return loader->backend->feed_select(loader->backend, &loader->feed, loader->slot, loader->used++);
}

int loader_time(const Loader *loader) {
    const char *pass =
        (const char *)loader->feed.host[loader->slot] + (loader->used - 1) * loader->layout.bytes;
    return ((const StepValues *)(const void *)pass)->time;
}

double loader_take_wait(Loader *loader) {
    double waited = loader->waited;
    loader->waited = 0;
    return waited;
}
