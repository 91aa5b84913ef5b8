#include "core/base/pipeline.h"

#include <pthread.h>
#include <stdlib.h>

struct Pipeline {
    PipelineJob job;
    pthread_t *helpers;
    int helper_count;

    pthread_mutex_t lock; // of all that follows
    pthread_cond_t wakes_helper, wakes_taker;
    int numbered_helpers;
    int64_t filled, taken, given_back; // in slots
    bool is_filling, has_ended;
    bool is_done[]; // by slot
};

static bool can_fill(const Pipeline *own) {
    return !own->is_filling && !own->has_ended && own->filled - own->given_back < own->job.slots;
}

// One thread does both, since what it has filled lies in its cache. The lock is held before and after.
static void fill_and_work(Pipeline *own, int thread) {
    const int slot = (int)(own->filled++ % own->job.slots);
    own->is_filling = true;
    pthread_mutex_unlock(&own->lock);
    const bool goes_on = own->job.fill(own->job.context, slot);

    pthread_mutex_lock(&own->lock);
    own->is_filling = false;
    own->has_ended |= !goes_on;
    pthread_cond_signal(&own->wakes_helper);
    pthread_cond_signal(&own->wakes_taker);
    pthread_mutex_unlock(&own->lock);
    if (own->job.work)
        own->job.work(own->job.context, slot, thread);

    pthread_mutex_lock(&own->lock);
    own->is_done[slot] = true;
    pthread_cond_signal(&own->wakes_taker);
}

static void *help(void *context) {
    Pipeline *own = context;
    pthread_mutex_lock(&own->lock);
    const int thread = ++own->numbered_helpers;
    while (!own->has_ended)
        if (can_fill(own))
            fill_and_work(own, thread);
        else
            pthread_cond_wait(&own->wakes_helper, &own->lock);
    pthread_mutex_unlock(&own->lock);
    return NULL;
}

Pipeline *pipeline_start(const PipelineJob *job) {
    Pipeline *own = calloc(1, sizeof *own + (size_t)job->slots * sizeof *own->is_done);
    if (!own)
        return NULL;
    own->job = *job;
    pthread_mutex_init(&own->lock, NULL);
    pthread_cond_init(&own->wakes_helper, NULL);
    pthread_cond_init(&own->wakes_taker, NULL);
    own->helpers = calloc((size_t)job->threads, sizeof *own->helpers);
    while (own->helpers && own->helper_count < job->threads - 1 &&
           pthread_create(&own->helpers[own->helper_count], NULL, help, own) == 0)
        own->helper_count++;
    return own;
}

int pipeline_take(Pipeline *pipeline) {
    pthread_mutex_lock(&pipeline->lock);
    pipeline->given_back = pipeline->taken++;
    const int slot = (int)(pipeline->given_back % pipeline->job.slots);
    pthread_cond_signal(&pipeline->wakes_helper);
    while (!pipeline->is_done[slot])
        if (can_fill(pipeline))
            fill_and_work(pipeline, 0);
        else
            pthread_cond_wait(&pipeline->wakes_taker, &pipeline->lock);
    pipeline->is_done[slot] = false;
    pthread_mutex_unlock(&pipeline->lock);
    return slot;
}

void pipeline_stop(Pipeline *pipeline) {
    if (!pipeline)
        return;
    pthread_mutex_lock(&pipeline->lock);
    pipeline->has_ended = true;
    pthread_cond_broadcast(&pipeline->wakes_helper);
    pthread_mutex_unlock(&pipeline->lock);
    for (int i = 0; i < pipeline->helper_count; i++)
        pthread_join(pipeline->helpers[i], NULL);
    pthread_cond_destroy(&pipeline->wakes_helper);
    pthread_cond_destroy(&pipeline->wakes_taker);
    pthread_mutex_destroy(&pipeline->lock);
    free(pipeline->helpers);
    free(pipeline);
}
