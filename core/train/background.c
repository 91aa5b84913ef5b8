#include "core/train/background.h"

#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/base/notice.h"
#include "core/train/fit.h"
#include "core/train/plan.h"

// Whose turn it is: the thread's while STARTING and BUSY, and otherwise the trainer's.
typedef enum { STARTING, IDLE, BUSY, FINISHED, FAILED, DISABLED } Phase;

struct Background {
    Pool pool;
    BackgroundJob job;
    Engine engine;
    LoaderJob loading;
    Loader *loader;
    void *snapshot[2]; // parameters and statistics, in host memory

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic Phase phase;
    atomic_bool stopping;
    int64_t step;
    Metrics metrics;
    Error error;
};

static const Storage copied[2] = {STORAGE_PARAMETERS, STORAGE_STATISTICS};

static void set_phase(Background *background, Phase phase) {
    pthread_mutex_lock(&background->lock);
    background->phase = phase;
    pthread_cond_broadcast(&background->changed);
    pthread_mutex_unlock(&background->lock);
}

static void wait_while(Background *background, Phase phase) {
    pthread_mutex_lock(&background->lock);
    while (background->phase == phase)
        pthread_cond_wait(&background->changed, &background->lock);
    pthread_mutex_unlock(&background->lock);
}

// A CPU's own weights serve as the snapshot. On the device that trains, both share the memory limit.
static bool open_engine(Background *background) {
    enum { USUAL_PASS = 64 };
    Engine *engine = &background->engine;
    const Engine *trained = background->job.trained;
    engine->backend = background->job.open_device(trained);
    if (!engine->backend)
        return false;
    engine->reserved_bytes = engine->backend->gpu == trained->backend->gpu ? engine_bytes(trained) : 0;
    background->loading =
        evaluation_job(background->job.split,
                       (int)min64(engine->model.streams ? engine->model.streams : USUAL_PASS,
                                  model_modest_pass(&engine->model)),
                       NULL);
    if (!fit_passes(engine, &background->loading, NULL, 0) || !engine_allocate(engine))
        return false;
    for (int i = 0; i < COUNT_OF(copied); i++)
        background->snapshot[i] = engine->backend->gpu < 0
                                      ? engine->memory.base[copied[i]]
                                      : POOL_NEW(&engine->pool, char, engine->bytes[copied[i]]);
    background->loader = background->snapshot[0] && background->snapshot[1]
                             ? loader_start(engine->backend, &background->loading)
                             : NULL;
    return background->loader != NULL;
}

static bool validate_snapshot(Background *background) {
    Engine *engine = &background->engine;
    for (int i = 0; engine->backend->gpu >= 0 && i < COUNT_OF(copied); i++)
        if (!engine->backend->write(engine->backend, engine->memory.base[copied[i]], background->snapshot[i],
                                    engine->bytes[copied[i]]))
            return false;
    for (int64_t step = 0; step < batching_steps(&background->loading.batching) && !background->stopping;
         step++)
        if (!engine_step(engine, background->loader, step))
            return false;
    return engine_take_scores(engine, &background->metrics, NULL);
}

// The threads that this one starts inherit its low priority, so training comes first on any core they share.
static void *work(void *argument) {
    enum { LOWEST_PRIORITY = 19 };
    Background *background = argument;
    setpriority(PRIO_PROCESS, (id_t)gettid(), LOWEST_PRIORITY);
    bool ok = open_engine(background);
    for (Phase next = IDLE; !background->stopping; next = FINISHED) {
        if (!ok)
            background->error = *error_last();
        pthread_mutex_lock(&background->lock);
        background->phase = ok ? next : FAILED;
        pthread_cond_broadcast(&background->changed);
        while (background->phase != BUSY && !background->stopping)
            pthread_cond_wait(&background->changed, &background->lock);
        pthread_mutex_unlock(&background->lock);
        ok = background->stopping || validate_snapshot(background);
    }
    Backend *backend = background->engine.backend;
    loader_stop(background->loader);
    engine_free(&background->engine);
    if (backend)
        backend->close(backend);
    return NULL;
}

Background *background_start(const BackgroundJob *job) {
    Pool pool = {0};
    Background *background = POOL_NEW(&pool, Background, 1);
    if (!background)
        return NULL;
    *background = (Background){pool,
                               *job,
                               {job->trained->settings, job->trained->dataset},
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER};
    int status =
        engine_build(&background->engine) ? pthread_create(&background->thread, NULL, work, background) : -1;
    if (status != 0) {
        if (status > 0)
            fail("cannot start the validation thread: %s", strerror(status));
        engine_free(&background->engine);
        pool_free(&pool);
        return NULL;
    }
    wait_while(background, STARTING);
    if (background->phase == IDLE)
        return background;
    *error_last() = background->error;
    background_stop(background);
    return NULL;
}

void background_stop(Background *background) {
    if (!background)
        return;
    background->stopping = true;
    set_phase(background, DISABLED);
    pthread_join(background->thread, NULL);
    Pool pool = background->pool; // the validator itself is in it
    pool_free(&pool);
}

const char *background_device(const Background *background) {
    return background->engine.backend->name;
}

bool background_offer(Background *background, int64_t step) {
    Engine *trained = background->job.trained;
    if (background->phase != IDLE)
        return true;
    for (int i = 0; i < COUNT_OF(copied); i++)
        if (!trained->backend->read(trained->backend, background->snapshot[i],
                                    trained->memory.base[engine_validated(trained, copied[i])],
                                    trained->bytes[copied[i]]))
            return false;
    background->step = step;
    set_phase(background, BUSY);
    return true;
}

void background_take(Background *background, bool wait, int64_t *step, Metrics *metrics) {
    if (wait)
        wait_while(background, BUSY);
    Phase phase = background->phase;
    *step = phase == FINISHED ? background->step : 0;
    if (phase == FINISHED)
        *metrics = background->metrics;
    if (phase == FAILED)
        note("background validation has stopped, and training goes on: %s", background->error.message);
    if (phase == FINISHED || phase == FAILED)
        set_phase(background, phase == FINISHED ? IDLE : DISABLED);
}
