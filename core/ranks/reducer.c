#include "core/ranks/reducer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { QUEUE_LENGTH = 64 };

struct Reducer {
    Transport *transport;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct Bucket {
        float *values;
        int64_t count;
    } queue[QUEUE_LENGTH];
    int64_t added, done;
    bool stopping, failed;
    Error error;
};

static void *sum_buckets(void *argument) {
    Reducer *reducer = argument;
    pthread_mutex_lock(&reducer->lock);
    while (!reducer->stopping) {
        if (reducer->done == reducer->added) {
            pthread_cond_wait(&reducer->changed, &reducer->lock);
            continue;
        }
        struct Bucket bucket = reducer->queue[reducer->done % QUEUE_LENGTH];
        pthread_mutex_unlock(&reducer->lock);
        bool ok = reducer->transport->sum(reducer->transport, bucket.values, bucket.count, false);
        pthread_mutex_lock(&reducer->lock);
        if (!ok && !reducer->failed)
            reducer->error = *error_last();
        reducer->failed |= !ok;
        reducer->done++;
        pthread_cond_broadcast(&reducer->changed);
    }
    pthread_mutex_unlock(&reducer->lock);
    return NULL;
}

Reducer *reducer_start(Transport *transport) {
    Reducer *reducer = malloc(sizeof *reducer);
    if (reducer)
        *reducer =
            (Reducer){transport, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    int status = reducer ? pthread_create(&reducer->thread, NULL, sum_buckets, reducer) : 0;
    if (reducer && status == 0)
        return reducer;
    fail("cannot start the thread that sums gradients: %s", reducer ? strerror(status) : "out of memory");
    free(reducer);
    return NULL;
}

void reducer_stop(Reducer *reducer) {
    if (!reducer)
        return;
    pthread_mutex_lock(&reducer->lock);
    reducer->stopping = true;
    pthread_cond_broadcast(&reducer->changed);
    pthread_mutex_unlock(&reducer->lock);
    pthread_join(reducer->thread, NULL);
    free(reducer);
}

// The caller holds the lock, which this releases.
static bool wait_until(Reducer *reducer, int64_t most_left) {
    while (reducer->added - reducer->done > most_left)
        pthread_cond_wait(&reducer->changed, &reducer->lock);
    bool ok = !reducer->failed;
    if (!ok)
        *error_last() = reducer->error;
    pthread_mutex_unlock(&reducer->lock);
    return ok;
}

bool reducer_add(Reducer *reducer, float *values, int64_t count) {
    pthread_mutex_lock(&reducer->lock);
    reducer->transport->unhurried = true;
    reducer->queue[reducer->added++ % QUEUE_LENGTH] = (struct Bucket){values, count};
    pthread_cond_broadcast(&reducer->changed);
    return wait_until(reducer, QUEUE_LENGTH - 1);
}

bool reducer_wait(Reducer *reducer) {
    pthread_mutex_lock(&reducer->lock);
    reducer->transport->unhurried = false;
    return wait_until(reducer, 0);
}
