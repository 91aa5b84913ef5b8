#include "core/train/background.h"

#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/base/notice.h"
#include "core/engine/fitting.h"
#include "core/train/plan.h"

// Whose turn it is: the thread's while STARTING and BUSY, and otherwise the trainer's.
typedef enum { STARTING, IDLE, BUSY, FINISHED, FAILED, DISABLED } Turn;

struct Background {
    Pool pool;
    BackgroundJob job;
    Engine engine;
    LoaderJob loading;
    Loader *loader;
    void *snapshot[2];    // parameters and statistics, in host memory
    int64_t excess_bytes; // over memory_limit

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic Turn turn;
    atomic_bool stopping;
    int64_t step;
    Totals totals;
    Error error;
};

static const Storage copied[2] = {STORAGE_PARAMETERS, STORAGE_STATISTICS};

static void set_turn(Background *background, Turn turn) {
    pthread_mutex_lock(&background->lock);
    background->turn = turn;
    pthread_cond_broadcast(&background->changed);
    pthread_mutex_unlock(&background->lock);
}

static void wait_while(Background *background, Turn turn) {
    pthread_mutex_lock(&background->lock);
    while (background->turn == turn)
        pthread_cond_wait(&background->changed, &background->lock);
    pthread_mutex_unlock(&background->lock);
}

// On the device that trains, it takes what training leaves. Training cannot make room for it, because smaller
// passes would give other bits, so where memory_limit leaves too little, the smallest passes go past it.
static bool plan_engine(Background *background) {
    enum { USUAL_PASS = 64 };
    Engine *engine = &background->engine;
    const Engine *trained = background->job.trained;
    const int64_t limit = engine->memory_limit;
    if (engine->backend->gpu == trained->backend->gpu) {
        engine->reserved_bytes = engine_bytes(trained);
        engine->backend->memory_bytes =
            min64(engine->backend->memory_bytes, trained->backend->memory_bytes - engine->reserved_bytes);
    }
    background->loading =
        evaluation_job(background->job.split,
                       (int)min64(engine->network.model.streams ? engine->network.model.streams : USUAL_PASS,
                                  model_modest_pass(&engine->network.model)),
                       NULL);
    if (!fit_passes(engine, &background->loading, NULL, 0))
        return false;
    background->excess_bytes =
        limit && engine->reserved_bytes ? max64(0, engine->reserved_bytes + engine_bytes(engine) - limit) : 0;
    engine->reserved_bytes -= background->excess_bytes;
    if (engine_check_fits(engine))
        return true;
    return refuse("out of memory: background validation needs %s on %s, but only %s is left; lower "
                  "micro_batch, or set this to off",
                  format_bytes(engine_bytes(engine)).text, engine->backend->name,
                  format_bytes(engine_budget(engine)).text);
}

// A CPU's own weights serve as the snapshot.
static bool open_engine(Background *background) {
    Engine *engine = &background->engine;
    engine->backend = background->job.open_device(background->job.settings, background->job.trained);
    if (!engine->backend || !plan_engine(background) || !engine_allocate(engine))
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
        if (!engine_write_weights(engine, engine->memory.base[copied[i]], background->snapshot[i],
                                  engine->bytes[copied[i]]))
            return false;
    for (int64_t step = 0; step < batching_steps(&background->loading.batching) && !background->stopping;
         step++)
        if (!engine_step(engine, background->loader, step))
            return false;
    return engine_take_totals(engine, &background->totals);
}

// The threads that this one starts inherit its low priority, so training comes first on any core they share.
// At the very lowest, other programs would starve it, and the run's end waits for it.
static void *work(void *argument) {
    enum { NICER_BY = 10 };
    Background *background = argument;
    setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, (id_t)gettid()) + NICER_BY);
    bool ok = open_engine(background);
    for (Turn next = IDLE; !background->stopping; next = FINISHED) {
        if (!ok)
            background->error = *error_last();
        pthread_mutex_lock(&background->lock);
        background->turn = ok ? next : FAILED;
        pthread_cond_broadcast(&background->changed);
        while (background->turn != BUSY && !background->stopping)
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
    *background = (Background){.pool = pool,
                               .job = *job,
                               .engine.memory_limit = job->trained->memory_limit,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER};
    int status = engine_build(&background->engine, &job->trained->network.blueprint)
                     ? pthread_create(&background->thread, NULL, work, background)
                     : -1;
    if (status != 0) {
        if (status > 0)
            fail("cannot start the validation thread: %s", strerror(status));
        engine_free(&background->engine);
        pool_free(&pool);
        return NULL;
    }
    wait_while(background, STARTING);
    if (background->turn == IDLE && background->excess_bytes)
        note("background validation takes %s more than memory_limit leaves; a lower micro_batch makes room",
             format_bytes(background->excess_bytes).text);
    if (background->turn == IDLE)
        return background;
    *error_last() = background->error;
    background_stop(background);
    return NULL;
}

void background_stop(Background *background) {
    if (!background)
        return;
    background->stopping = true;
    set_turn(background, DISABLED);
    pthread_join(background->thread, NULL);
    Pool pool = background->pool; // the validator itself is in it
    pool_free(&pool);
}

const char *background_device(const Background *background) {
    return background->engine.backend->name;
}

bool background_offer(Background *background, int64_t step) {
    Engine *trained = background->job.trained;
    if (background->turn != IDLE)
        return true;
    for (int i = 0; i < COUNT_OF(copied); i++)
        if (!trained->backend->read(trained->backend, background->snapshot[i],
                                    trained->memory.base[engine_validated(trained, copied[i])],
                                    trained->bytes[copied[i]]))
            return false;
    background->step = step;
    set_turn(background, BUSY);
    return true;
}

void background_wait(Background *background) {
    wait_while(background, BUSY);
}

void background_take(Background *background, int64_t *step, Totals *totals) {
    Turn turn = background->turn;
    *step = turn == FINISHED ? background->step : 0;
    if (turn == FINISHED)
        *totals = background->totals;
    if (turn == FAILED)
        note("background validation has stopped, and training goes on: %s", background->error.message);
    if (turn == FINISHED || turn == FAILED)
        set_turn(background, turn == FINISHED ? IDLE : DISABLED);
}
