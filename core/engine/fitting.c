#include "core/engine/fitting.h"

bool plan_passes(Engine *engine, LoaderJob *first, LoaderJob *second) {
    engine_forget_plans(engine);
    for (LoaderJob **job = (LoaderJob *[]){first, second, NULL}; *job; job++) {
        (*job)->memory_limit = engine->memory_limit;
        if (!engine_plan(engine, *job))
            return false;
    }
    return true;
}

// Evaluation has nothing to accumulate, so its batch is just one pass on each rank.
static bool plan_with(Engine *engine, LoaderJob *first, LoaderJob *second, int micro_batch) {
    for (LoaderJob **job = (LoaderJob *[]){first, second, NULL}; *job; job++) {
        Batching *batching = &(*job)->batching;
        batching->micro_batch = micro_batch;
        if (!(*job)->schedule && !batching->has_streams)
            batching->batch_size = (int)min64(micro_batch * max64(batching->ranks, 1), INT32_MAX);
    }
    return plan_passes(engine, first, second);
}

// Training cuts a rank's share into even passes, so all the micro-batches that give one number of passes are
// the same plan. These are the ones that `size` is among.
static Range like_sizes(const LoaderJob *job, int64_t size) {
    const int64_t share = batching_largest_share(&job->batching), passes = divide_up(share, size);
    if (!job->schedule)
        return (Range){size, size + 1};
    return (Range){divide_up(share, passes), passes > 1 ? divide_up(share, passes - 1) : size + 1};
}

// Memory grows about in proportion to the pass, so each plan points close to the answer. Halving the range
// every third time bounds the search where it does not.
static bool search(Engine *engine, LoaderJob *first, LoaderJob *second, int64_t too_many) {
    int64_t fitting = 0, tried = too_many;
    for (int round = 0; too_many - fitting > 1; round++) {
        const double varying = (double)(engine->bytes[STORAGE_ARENA] + engine->bytes[STORAGE_BATCH]);
        const double room = (double)(engine_budget(engine) - engine_bytes(engine)) + varying;
        const int64_t guess =
            round % 3 == 2 ? (fitting + too_many) / 2 : (int64_t)((double)tried * fmin(room / varying, 1e6));
        const Range alike = like_sizes(first, clamp64(guess, fitting + 1, too_many - 1));
        tried = max64(alike.begin, fitting + 1);
        if (!plan_with(engine, first, second, (int)tried))
            return false;
        if (engine_fits(engine))
            fitting = min64(alike.end, too_many) - 1;
        else
            too_many = tried;
    }
    fitting = like_sizes(first, max64(fitting, 1)).begin;
    return fitting == tried || plan_with(engine, first, second, (int)fitting);
}

bool fit_passes(Engine *engine, LoaderJob *first, LoaderJob *second, int preferred) {
    // A tensor has under 2^31 elements.
    const int64_t most_by_limit = INT32_MAX / model_largest_activation(&engine->network.model);
    int64_t most =
        min64(min64(preferred ? preferred : INT32_MAX, first->batching.micro_batch), most_by_limit);
    bool ok = plan_with(engine, first, second, (int)most) &&
              (engine_fits(engine) ||
               search(engine, first, second, min64(most, batching_largest_share(&first->batching))));
    int64_t least = first->batching.micro_batch;
    return ranks_agree(engine->ranks, ok) && ranks_minimum(engine->ranks, &least) &&
           (least == first->batching.micro_batch || plan_with(engine, first, second, (int)least));
}

// The arena also holds workspaces, gathered weights and gaps, so the budget is lowered by what is still over.
static bool lower_budget(Engine *engine, LoaderJob *first, LoaderJob *second) {
    enum { MOST_ROUNDS = 8 };
    engine->activation_budget = engine->bytes[STORAGE_ARENA];
    int64_t least_bytes = INT64_MAX, best = 0;
    bool can_shrink = true;
    for (int round = 0; round < MOST_ROUNDS && can_shrink && !engine_fits(engine); round++) {
        const int64_t over = engine_bytes(engine) - engine_budget(engine);
        engine->activation_budget =
            max64(1, engine->activation_budget - max64(over, round * (engine->activation_budget / 32)));
        if (!plan_passes(engine, first, second))
            return false;
        can_shrink = engine->keeps_to_budget;
        best = engine_bytes(engine) < least_bytes ? engine->activation_budget : best;
        least_bytes = min64(least_bytes, engine_bytes(engine));
    }
    const bool is_best = engine->activation_budget == best;
    engine->activation_budget = best;
    return is_best || plan_passes(engine, first, second);
}

bool fit_recomputation(Engine *engine, LoaderJob *first, LoaderJob *second) {
    if (engine->recompute != RECOMPUTE_AUTO)
        return true;
    const bool could_help =
        !engine_fits(engine) && engine_bytes(engine) - engine->bytes[STORAGE_ARENA] < engine_budget(engine);
    if (!ranks_agree(engine->ranks, !could_help || lower_budget(engine, first, second)))
        return false;
    const int64_t own = could_help ? engine->activation_budget : INT64_MAX;
    int64_t least = own;
    if (!ranks_minimum(engine->ranks, &least))
        return false;
    engine->activation_budget = least == INT64_MAX ? 0 : least;
    return least == own || plan_passes(engine, first, second);
}
