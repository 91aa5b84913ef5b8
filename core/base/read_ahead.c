#include "core/base/read_ahead.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCKS = 4, BLOCK_BYTES = 1 << 20 };

struct ReadAhead {
    StreamReader *read;
    void *stream;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t moved;
    int64_t filled, emptied; // in blocks
    bool stops;
    int64_t taken; // of the oldest block
    Error error;
    int64_t bytes[BLOCKS]; // 0 at the end and -1 after a failure; either block is the last
    char blocks[BLOCKS][BLOCK_BYTES];
};

static void advance(ReadAhead *ahead, int64_t *count) {
    pthread_mutex_lock(&ahead->lock);
    ++*count;
    pthread_cond_signal(&ahead->moved);
    pthread_mutex_unlock(&ahead->lock);
}

// Waits while so many blocks are full. False once it has been stopped.
static bool wait_while(ReadAhead *ahead, int full) {
    pthread_mutex_lock(&ahead->lock);
    while (!ahead->stops && ahead->filled - ahead->emptied == full)
        pthread_cond_wait(&ahead->moved, &ahead->lock);
    bool goes_on = !ahead->stops;
    pthread_mutex_unlock(&ahead->lock);
    return goes_on;
}

static void *fill(void *context) {
    ReadAhead *ahead = context;
    for (int64_t bytes = 1; bytes > 0 && wait_while(ahead, BLOCKS); advance(ahead, &ahead->filled)) {
        if (!ahead->read(ahead->stream, ahead->blocks[ahead->filled % BLOCKS], BLOCK_BYTES, &bytes)) {
            ahead->error = *error_last();
            bytes = -1;
        }
        ahead->bytes[ahead->filled % BLOCKS] = bytes;
    }
    return NULL;
}

ReadAhead *read_ahead_start(StreamReader *read, void *stream) {
    ReadAhead *ahead = calloc(1, sizeof *ahead);
    if (!ahead)
        return NULL;
    ahead->read = read;
    ahead->stream = stream;
    pthread_mutex_init(&ahead->lock, NULL);
    pthread_cond_init(&ahead->moved, NULL);
    if (pthread_create(&ahead->thread, NULL, fill, ahead) == 0)
        return ahead;
    free(ahead);
    return NULL;
}

bool read_ahead_take(ReadAhead *ahead, char *into, int64_t room, int64_t *bytes) {
    wait_while(ahead, 0);
    const int64_t oldest = ahead->emptied % BLOCKS;
    if (ahead->bytes[oldest] < 0) {
        *error_last() = ahead->error;
        return false;
    }
    *bytes = min64(room, ahead->bytes[oldest] - ahead->taken);
    memcpy(into, ahead->blocks[oldest] + ahead->taken, (size_t)*bytes);
    ahead->taken += *bytes;
    if (*bytes && ahead->taken == ahead->bytes[oldest]) {
        ahead->taken = 0;
        advance(ahead, &ahead->emptied);
    }
    return true;
}

void read_ahead_stop(ReadAhead *ahead) {
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->stops = true;
    pthread_cond_signal(&ahead->moved);
    pthread_mutex_unlock(&ahead->lock);
    pthread_join(ahead->thread, NULL);
    pthread_cond_destroy(&ahead->moved);
    pthread_mutex_destroy(&ahead->lock);
    free(ahead);
}
