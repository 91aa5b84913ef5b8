#include "core/train/loader.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/train/reader.h"

enum { SLOT_BYTES = 2 << 20 };

struct Loader {
    Pool pool;
    Backend *backend;
    LoaderJob job;
    PassLayout layout;
    int slot_passes;
    Feed feed;
    pthread_t thread;

    // The loader thread's own.
    Reader reader;
    int64_t *records; // of the pass; only for alternating flips
    int64_t step;
    int pass;

    // Shared, under the lock.
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int filled[2]; // passes in each slot; 0 while it is the loader thread's
    bool ended;    // nothing more will be filled, for the reason in `error`
    Error error;
    atomic_bool stopping;

    // The consumer's own.
    int slot, used, available;
    double waited;
};

static int passes_in_slot(const LoaderJob *job) {
    enum { SHARES_OF_LIMIT = 64 };
    int64_t bytes = job->memory_limit ? min64(SLOT_BYTES, job->memory_limit / SHARES_OF_LIMIT) : SLOT_BYTES;
    return (int)max64(1, bytes / loader_layout(job).bytes);
}

// A device that the feed is copied to also keeps the pass in hand at a fixed address.
int64_t loader_bytes(const Backend *backend, const LoaderJob *job) {
    return loader_layout(job).bytes * (2 * passes_in_slot(job) + (backend->feed_upload != NULL));
}

static bool load_samples(Loader *loader, int64_t count, int64_t epoch, char *memory) {
    if (!reader_take(&loader->reader, count, memory + loader->layout.inputs, memory + loader->layout.targets,
                     loader->records))
        return false;
    for (int64_t i = 0; loader->records && i < count; i++)
        memory[loader->layout.flips + i] =
            (char)((random_key(loader->job.seed, RANDOM_FIRST_FLIP, (uint64_t)loader->records[i]) +
                    (uint64_t)epoch) &
                   1);
    return true;
}

// Every rank follows the same order, and passes over the others' shares.
static bool load_pass(Loader *loader, char *memory) {
    const LoaderJob *job = &loader->job;
    const Batching *batching = &job->batching;
    int64_t per_epoch = batching_steps(batching), epoch = loader->step / per_epoch,
            place = loader->step % per_epoch;
    bool is_first = loader->pass == 0;
    if (is_first && (place == 0 || loader->step == job->steps.begin) &&
        !reader_seek(&loader->reader, random_key(job->seed, RANDOM_SHUFFLE, (uint64_t)epoch),
                     place * batching->batch_size))
        return false;
    int samples = batching_samples(batching, loader->step);
    Range own = batching_share(batching, samples, batching->rank);
    int passes = batching_passes(batching, (int)(own.end - own.begin));
    Range part = even_share(own.end - own.begin, passes, loader->pass);
    StepValues values = {random_key(job->seed, RANDOM_STEP, (uint64_t)loader->step),
                         (int32_t)(own.begin + part.begin), 1 / (float)samples};
    if (job->schedule)
        schedule_step(job->schedule, loader->step, &values);
    memcpy(memory, &values, sizeof values);
    loader->pass = (loader->pass + 1) % passes;
    loader->step += loader->pass == 0;
    return reader_skip(&loader->reader, is_first ? own.begin : 0) &&
           load_samples(loader, part.end - part.begin, epoch, memory) &&
           reader_skip(&loader->reader, loader->pass == 0 ? samples - own.end : 0);
}

static bool has_more(const Loader *loader) {
    return loader->step < loader->job.steps.end && !loader->stopping;
}

static void *load_slots(void *argument) {
    Loader *loader = argument;
    bool ok = true;
    for (int slot = 0; ok && has_more(loader); slot ^= 1) {
        pthread_mutex_lock(&loader->lock);
        while (loader->filled[slot] && !loader->stopping)
            pthread_cond_wait(&loader->changed, &loader->lock);
        pthread_mutex_unlock(&loader->lock);
        int count = 0;
        while (ok && count < loader->slot_passes && has_more(loader)) {
            ok = load_pass(loader, (char *)loader->feed.host[slot] + count * loader->layout.bytes);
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
                       .slot_passes = passes_in_slot(job),
                       .feed = {.bytes = layout.bytes * passes_in_slot(job), .pass_bytes = layout.bytes},
                       .records = job->alternates_flips
                                      ? POOL_NEW(&pool, int64_t, batching_largest_pass(&job->batching))
                                      : NULL,
                       .step = job->steps.begin,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER};
    if ((loader->records || !job->alternates_flips) &&
        reader_open(&pool, &loader->reader, job->split, job->shuffle) &&
        backend->feed_open(backend, &loader->feed)) {
        loader->pool = pool;
        int status = pthread_create(&loader->thread, NULL, load_slots, loader);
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
    pthread_join(loader->thread, NULL);
    loader->backend->feed_close(loader->backend, &loader->feed);
    Pool pool = loader->pool; // the loader itself is in it
    pool_free(&pool);
}

const LoaderJob *loader_job(const Loader *loader) {
    return &loader->job;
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

void *loader_next(Loader *loader) {
    if (loader->used == loader->available && !swap_slots(loader))
        return NULL;
    return loader->backend->feed_select(loader->backend, &loader->feed, loader->slot, loader->used++);
}

double loader_take_wait(Loader *loader) {
    double waited = loader->waited;
    loader->waited = 0;
    return waited;
}
