#include "core/ranks/courier.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { QUEUE_LENGTH = 256 };

struct Courier {
    Transport *transport;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Parcel queue[QUEUE_LENGTH];
    int64_t added, done;
    bool stopping, failed;
    Error error;
};

bool parcel_exchange(Transport *transport, Parcel parcel) {
    const int64_t floats = parcel.bytes / (int64_t)sizeof(float);
    switch (parcel.kind) {
    case EXCHANGE_SUM:
        return transport->sum(transport, parcel.values, floats, false);
    case EXCHANGE_SCATTER:
        return transport->reduce_scatter(transport, parcel.values, floats / transport->count);
    case EXCHANGE_GATHER:
        return transport->all_gather(transport, parcel.values, parcel.bytes / transport->count);
    default:
        return true;
    }
}

static void *deliver(void *argument) {
    Courier *courier = argument;
    pthread_mutex_lock(&courier->lock);
    while (!courier->stopping) {
        if (courier->done == courier->added) {
            pthread_cond_wait(&courier->changed, &courier->lock);
            continue;
        }
        const Parcel parcel = courier->queue[courier->done % QUEUE_LENGTH];
        pthread_mutex_unlock(&courier->lock);
        bool ok = parcel_exchange(courier->transport, parcel);
        pthread_mutex_lock(&courier->lock);
        if (!ok && !courier->failed)
            courier->error = *error_last();
        courier->failed |= !ok;
        courier->done++;
        pthread_cond_broadcast(&courier->changed);
    }
    pthread_mutex_unlock(&courier->lock);
    return NULL;
}

Courier *courier_start(Transport *transport) {
    Courier *courier = malloc(sizeof *courier);
    if (courier)
        *courier =
            (Courier){transport, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    int status = courier ? pthread_create(&courier->thread, NULL, deliver, courier) : 0;
    if (courier && status == 0)
        return courier;
    fail("cannot start the thread that exchanges gradients: %s",
         courier ? strerror(status) : "out of memory");
    free(courier);
    return NULL;
}

void courier_stop(Courier *courier) {
    if (!courier)
        return;
    pthread_mutex_lock(&courier->lock);
    courier->stopping = true;
    pthread_cond_broadcast(&courier->changed);
    pthread_mutex_unlock(&courier->lock);
    pthread_join(courier->thread, NULL);
    free(courier);
}

// The caller holds the lock, which this releases.
static bool wait_until(Courier *courier, int64_t most_left) {
    while (courier->added - courier->done > most_left)
        pthread_cond_wait(&courier->changed, &courier->lock);
    bool ok = !courier->failed;
    if (!ok)
        *error_last() = courier->error;
    pthread_mutex_unlock(&courier->lock);
    return ok;
}

bool courier_add(Courier *courier, Parcel parcel) {
    pthread_mutex_lock(&courier->lock);
    courier->transport->unhurried = true;
    courier->queue[courier->added++ % QUEUE_LENGTH] = parcel;
    pthread_cond_broadcast(&courier->changed);
    return wait_until(courier, QUEUE_LENGTH - 1);
}

bool courier_wait(Courier *courier, int pending) {
    pthread_mutex_lock(&courier->lock);
    courier->transport->unhurried = false;
    const bool ok = wait_until(courier, pending);
    courier->transport->unhurried = pending > 0;
    return ok;
}
