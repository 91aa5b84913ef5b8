#include "datasets/dataset/holdout.h"

#include <math.h>
#include <string.h>

#include "core/base/random.h"
#include "datasets/cache/cache.h"
#include "datasets/dataset/split.h"

typedef struct {
    const Split *whole;
    int64_t words; // in a split's bits
    struct {
        uint64_t seed, class_map; // a hash of that
        int64_t kept, held, from_end;
    } choices;
} Division;

// result[2, words] = the members of the training split, then those of the validation split.
static bool divide(const void *context, void *result) {
    const Division *division = context;
    const uint64_t seed = division->choices.seed;
    const int64_t kept = division->choices.kept, held = division->choices.held;
    const size_t bytes = (size_t)division->words * sizeof(uint64_t);
    Pool pool = {0};
    Split train = *division->whole, val = {0};
    train.members = memcpy(result, train.members, bytes);
    bool ok = (kept == train.count || split_keep(&train, kept, random_key(seed, RANDOM_LIMIT, 0))) &&
              (!held || (division->choices.from_end
                             ? split_off_last(&pool, &train, held, &val)
                             : split_off(&pool, &train, held, random_key(seed, RANDOM_SPLIT, 0), &val)));
    if (ok && val.members)
        memcpy(train.members + division->words, val.members, bytes);
    pool_free(&pool);
    return ok;
}

// `held` may be 0, and then `val` is left alone.
static bool take_apart(Pool *pool, Division division, Split *train, Split *val) {
    const int64_t kept = division.choices.kept, held = division.choices.held;
    if (!held && kept == train->count)
        return true;
    const int target = split_strata_target(train);
    division.whole = train;
    division.words = divide_up(train->source->count, 64);
    if (target >= 0)
        division.choices.class_map = hash_of(
            train->class_maps[target],
            (size_t)schema_target(&train->source->schema, target)->codec.names.count * sizeof(int32_t));
    uint64_t *members = POOL_NEW(pool, uint64_t, 2 * division.words);
    if (!members || !cache_recall(train, "split 1", hash_of(&division.choices, sizeof division.choices),
                                  divide, &division, members, 2 * division.words * (int64_t)sizeof *members))
        return false;
    train->count = kept - held;
    train->members = members;
    if (held) {
        *val = *train;
        val->count = held;
        val->members = members + division.words;
    }
    return true;
}

// A corpus keeps its head, and holds out its tail.
static bool hold_out_tail(Pool *pool, const DataSettings *settings, bool holds, Split *train, Split *val) {
    if (settings->limit && settings->limit < train->count &&
        !split_off_last(pool, train, train->count - settings->limit, &(Split){0}))
        return false;
    const int64_t held = max64(1, llround(settings->val.fraction * (double)train->count));
    if (holds && held >= train->count)
        return node_refuse(settings->val_node,
                           "%s is too short to hold out %s of its %s windows and still train on one; set "
                           "this to 0, or make the windows shorter",
                           train->source->name, format_count(held).text, format_count(train->count).text);
    return !holds || split_off_last(pool, train, held, val);
}

static bool hold_out_of_series(Pool *pool, const DataSettings *settings, bool holds, Split *train,
                               Split *val) {
    if (series_hold_out(pool, &settings->series,
                        (SeriesHoldOut){settings->limit, holds ? settings->val.fraction : 0}, train, val))
        return true;
    if (error_last()->kind == ERROR_INPUT)
        node_blame(settings->val_node);
    return false;
}

bool hold_out(Pool *pool, const DataSettings *settings, uint64_t seed, Split *train, Split *val) {
    bool holds = settings->val.kind == VAL_FRACTION || settings->val.kind == VAL_LAST;
    if (settings->series.window)
        return hold_out_of_series(pool, settings, holds, train, val);
    if (settings->type->places == PER_TOKEN)
        return hold_out_tail(pool, settings, holds, train, val);
    int64_t kept = settings->limit ? min64(settings->limit, train->count) : train->count;
    if (holds && kept < 2)
        return node_refuse(settings->val_node, "one sample cannot be split; set it to 0");
    int64_t held = holds ? clamp64((int64_t)(settings->val.fraction * (double)kept + 0.5), 1, kept - 1) : 0;
    return take_apart(pool,
                      (Division){.choices = {.seed = seed,
                                             .kept = kept,
                                             .held = held,
                                             .from_end = settings->val.kind == VAL_LAST}},
                      train, val);
}

bool split_sample(Pool *pool, const Split *split, int64_t count, uint64_t seed, Split *sample) {
    *sample = *split;
    return take_apart(pool, (Division){.choices = {.seed = seed, .kept = min64(count, split->count)}}, sample,
                      NULL);
}
