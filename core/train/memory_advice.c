#include "core/train/memory_advice.h"

#include "core/engine/fitting.h"

// The run with some settings changed.
typedef struct {
    bool splits; // micro_batch is auto
    Recompute recompute;
    Sharding sharding;
    int ranks;
    Precision precision;
    bool plain_sgd;
} Variant;

typedef struct {
    const Engine *engine;
    const TrainingPlan *plan;
    Error refusal;
    int offers;
} Advisor;

typedef struct {
    int64_t bytes; // 0 where it could not be planned
    int micro_batch;
    double extra_work;
} Need;

static void share_among(LoaderJob *job, int ranks, bool splits) {
    Batching *batching = &job->batching;
    if (!job->schedule && !batching->has_streams)
        batching->batch_size = (int)min64((int64_t)batching->micro_batch * ranks, INT32_MAX);
    batching->rank = 0;
    batching->ranks = ranks;
    batching->micro_batch =
        (int)min64(splits ? INT32_MAX : batching->micro_batch, batching_largest_share(batching));
}

static Need measure(const Advisor *advisor, Variant variant) {
    const Engine *like = advisor->engine;
    Backend *backend = like->backend;
    Ranks ranks = {.count = variant.ranks};
    Engine engine = {.backend = backend,
                     .ranks = &ranks,
                     .memory_limit = like->memory_limit,
                     .recompute = variant.recompute,
                     .sharding = variant.sharding};
    LoaderJob train = advisor->plan->train, val = advisor->plan->val, *second = val.split ? &val : NULL;
    Schedule schedule = advisor->plan->schedule;
    if (variant.plain_sgd) {
        static const OptimizerSettings sgd = {.type = OPTIMIZER_SGD};
        static const ScheduleSettings constant;
        schedule = (Schedule){.optimizer = &sgd,
                              .settings = &constant,
                              .length = schedule.length,
                              .frozen_steps = schedule.frozen_steps};
    }
    train.schedule = &schedule;
    for (LoaderJob **job = (LoaderJob *[]){&train, second, NULL}; *job; job++)
        share_among(*job, variant.ranks, variant.splits);
    const Precision precision = backend->precision;
    backend->precision = variant.precision;
    const bool ok =
        engine_build(&engine, &like->network.blueprint) &&
        (variant.splits ? fit_passes(&engine, &train, second, 0) : plan_passes(&engine, &train, second)) &&
        fit_recomputation(&engine, &train, second);
    const Need need = {ok ? engine_bytes(&engine) : 0, train.batching.micro_batch,
                       ok ? engine.passes[0]->extra_work : 0};
    engine_free(&engine);
    backend->precision = precision;
    return need;
}

static bool fits(const Advisor *advisor, Need need) {
    return need.bytes && need.bytes <= engine_budget(advisor->engine);
}

// Lists a change that fits, or that saves a twentieth at least.
static void offer(Advisor *advisor, const char *change, Need need) {
    const int64_t needed = engine_bytes(advisor->engine);
    if (!need.bytes || (!fits(advisor, need) && need.bytes > needed - needed / 20))
        return;
    *error_last() = advisor->refusal;
    error_append("%s%s it needs %s", advisor->offers++ ? "; with " : ". With ", change,
                 format_bytes(need.bytes).text);
    if (need.extra_work > 0)
        error_append(" and %s more work", format_percent(need.extra_work).text);
    error_append("%s", fits(advisor, need) ? ", which fits" : "");
    advisor->refusal = *error_last();
}

// On the fewest devices that it fits, or else on as many as there are, or two.
static void offer_shards(Advisor *advisor, Variant variant) {
    enum { MOST_RANKS = 64 };
    const int fewest = (int)max64(variant.ranks, 2);
    variant.ranks = fewest;
    const Need first = measure(advisor, variant);
    Need need = first;
    for (int64_t before = INT64_MAX;
         !fits(advisor, need) && need.bytes < before - before / 20 && variant.ranks < MOST_RANKS;) {
        before = need.bytes;
        variant.ranks *= 2;
        need = measure(advisor, variant);
    }
    offer(advisor,
          format_short("shard=%s on %d devices", sharding_names[variant.sharding],
                       fits(advisor, need) ? variant.ranks : fewest)
              .text,
          fits(advisor, need) ? need : first);
}

static void advise(Advisor *advisor) {
    const Engine *engine = advisor->engine;
    const Backend *backend = engine->backend;
    const Variant same = {.recompute = engine->recompute == RECOMPUTE_ALL ? RECOMPUTE_ALL : RECOMPUTE_OFF,
                          .sharding = engine->sharding,
                          .ranks = ranks_count(engine->ranks),
                          .precision = backend->precision};
    Variant variant = same;
    variant.splits = true;
    const Need split = measure(advisor, variant);
    if (split.micro_batch < advisor->plan->train.batching.micro_batch)
        offer(advisor, format_short("micro_batch=%d, which auto chooses,", split.micro_batch).text, split);
    variant = same;
    variant.recompute = RECOMPUTE_AUTO;
    if (engine->recompute != RECOMPUTE_AUTO)
        offer(advisor, "recompute=auto", measure(advisor, variant));

    // The rest have the run's own kind of recomputation, and passes that are as small as they must be.
    Variant base = same;
    base.recompute = engine->recompute;
    base.splits = !advisor->plan->settings->micro_batch;
    for (Sharding sharding = max64(engine->sharding, SHARD_OPTIMIZER); sharding <= SHARD_ALL; sharding++) {
        variant = base;
        variant.sharding = sharding;
        offer_shards(advisor, variant);
    }
    variant = base;
    variant.precision = backend->offers[PRECISION_BF16] ? PRECISION_BF16 : PRECISION_FP16;
    if (backend->gpu >= 0 && backend->offers[variant.precision] && !dtype_is_half(activation_dtype(backend)))
        offer(advisor, format_short("precision=%s", precision_names[variant.precision]).text,
              measure(advisor, variant));
    variant = base;
    variant.plain_sgd = true;
    offer(advisor,
          engine->bytes[STORAGE_AVERAGE_PARAMETERS] ? "sgd, no momentum and no ema" : "sgd and no momentum",
          measure(advisor, variant));
}

bool training_check_fits(Engine *engine, const TrainingPlan *plan) {
    if (engine_check_fits(engine))
        return true;
    Advisor advisor = {.engine = engine, .plan = plan, .refusal = *error_last()};
    advise(&advisor);
    *error_last() = advisor.refusal;
    if (!advisor.offers)
        error_append(". No setting would help, so it takes a smaller model or smaller samples");
    return false;
}
