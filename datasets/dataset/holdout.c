#include "datasets/dataset/holdout.h"

#include <math.h>
#include <string.h>

#include "core/base/notice.h"
#include "core/base/random.h"
#include "datasets/cache/cache.h"
#include "datasets/dataset/groups.h"
#include "datasets/dataset/split.h"

typedef struct {
    const Split *whole;
    int64_t words; // in a split's bits
    struct {
        uint64_t seed, class_map; // a hash of that
        int64_t kept, held, from_end;
        int64_t folds, fold;
    } choices;
} Division;

// Each fold is drawn from what those before it have left.
static bool draw_fold(Pool *pool, const Division *division, uint64_t key, Split *train, Split *val) {
    const int64_t all = train->count;
    Split left = *train;
    if (!(left.members = pool_copy(pool, left.members, split_bytes(train))))
        return false;
    int64_t fold = 0;
    do {
        const Range places = even_share(all, division->choices.folds, fold);
        if (!split_off(pool, &left, places.end - places.begin, random_bits(key, (uint64_t)fold), val))
            return false;
    } while (fold++ < division->choices.fold);
    for (int64_t word = 0; word < division->words; word++)
        train->members[word] &= ~val->members[word];
    return true;
}

static bool draw_validation(Pool *pool, const Division *division, Split *train, Split *val) {
    const uint64_t key = random_key(division->choices.seed, RANDOM_SPLIT, 0);
    const int64_t held = division->choices.held, folds = division->choices.folds;
    if (train->source->read_groups)
        return groups_split_off(
            pool, train,
            (GroupDraw){.parts = folds ? (int)folds : 2,
                        .taken = (int)division->choices.fold,
                        .share = folds ? 1 / (double)folds : (double)held / (double)train->count,
                        .from_end = division->choices.from_end,
                        .key = key},
            val);
    if (folds)
        return draw_fold(pool, division, key, train, val);
    return division->choices.from_end ? split_off_last(pool, train, held, val)
                                      : split_off(pool, train, held, key, val);
}

// result[2, words] = the members of the training split, then those of the validation split.
static bool divide(const void *context, void *result) {
    const Division *division = context;
    const int64_t kept = division->choices.kept;
    const size_t bytes = split_bytes(division->whole);
    Pool pool = {0};
    Split train = *division->whole, val = {0};
    train.members = memcpy(result, train.members, bytes);
    bool ok = (kept == train.count ||
               split_keep(&train, kept, random_key(division->choices.seed, RANDOM_LIMIT, 0))) &&
              (!division->choices.held || draw_validation(&pool, division, &train, &val));
    if (ok && val.members)
        memcpy(train.members + division->words, val.members, bytes);
    pool_free(&pool);
    return ok;
}

// `held` may be 0, and then `val` is left alone. Groups make it only a wish.
static bool take_apart(Pool *pool, Division division, Split *train, Split *val) {
    const int64_t kept = division.choices.kept;
    if (!division.choices.held && kept == train->count)
        return true;
    const int target = split_strata_target(train);
    division.whole = train;
    division.words = split_words(train);
    if (target >= 0)
        division.choices.class_map = hash_of(
            train->class_maps[target],
            (size_t)schema_target(&train->source->schema, target)->codec.names.count * sizeof(int32_t));
    uint64_t *members = POOL_NEW(pool, uint64_t, 2 * division.words);
    if (!members || !cache_recall(train, "split 1", hash_of(&division.choices, sizeof division.choices),
                                  divide, &division, members, 2 * division.words * (int64_t)sizeof *members))
        return false;
    int64_t held = 0;
    for (int64_t word = division.words; held < kept && word < 2 * division.words; word++)
        held += __builtin_popcountll(members[word]);
    train->count = kept - held;
    train->members = members;
    if (val && division.choices.held) {
        *val = *train;
        val->count = held;
        val->members = members + division.words;
    }
    return true;
}

static double held_fraction(const DataSettings *settings, int64_t samples) {
    const ValSettings *val = &settings->val;
    return val->most ? fmin(val->fraction, val->most / (double)samples) : val->fraction;
}

// A corpus keeps its head, and holds out its tail.
static bool hold_out_tail(Pool *pool, const DataSettings *settings, bool holds, Split *train, Split *val) {
    if (settings->limit && settings->limit < train->count &&
        !split_off_last(pool, train, train->count - settings->limit, &(Split){0}))
        return false;
    const int64_t held = max64(1, llround(held_fraction(settings, train->count) * (double)train->count));
    if (holds && held >= train->count)
        return node_refuse(settings->val_node,
                           "%s is too short to hold out %s of its %s windows and still train on one; set "
                           "this to 0, or make the windows shorter",
                           train->source->name, format_count(held).text, format_count(train->count).text);
    return !holds || split_off_last(pool, train, held, val);
}

static bool hold_out_of_series(Pool *pool, const DataSettings *settings, bool holds, Split *train,
                               Split *val) {
    const int64_t rows = settings->limit
                             ? min64((int64_t)settings->limit * settings->series.stride, train->count)
                             : train->count;
    const double fraction = holds ? held_fraction(settings, divide_up(rows, settings->series.stride)) : 0;
    if (series_hold_out(pool, &settings->series, (SeriesHoldOut){settings->limit, fraction}, train, val))
        return true;
    if (error_last()->kind == ERROR_INPUT)
        node_blame(settings->val_node);
    return false;
}

bool hold_out_check(const DataSettings *settings, const Node *node, int folds) {
    const ValSettings *val = &settings->val;
    const bool draws = folds || val_is_share(settings);
    if (settings->group && !settings->series.window && !draws && settings->val.kind != VAL_NONE)
        note("data.val has files of its own, so data.group cannot keep a group on one side");
    if (!folds)
        return true;
    if (samples_keep_order(settings) || settings->follow.keep)
        return node_refuse(node, "are drawn at random, which %s",
                           settings->follow.keep ? "cannot be done with data that is followed"
                                                 : "would let a model see the future of a series or a text");
    if (val->kind != VAL_NONE && val->kind != VAL_FRACTION)
        return node_refuse(settings->val_node,
                           "each of the folds validates on a part of the training data; remove "
                           "this key, and give other files as data.test");
    if (settings->val_node->document->is_argument && !settings->val_node->is_default)
        note("each of the folds validates on its own part, so data.val changes nothing");
    return true;
}

bool hold_out(Pool *pool, const DataSettings *settings, HoldOut how, Split *train, Split *val) {
    const bool holds = how.folds || val_is_share(settings);
    if (settings->series.window)
        return hold_out_of_series(pool, settings, holds, train, val);
    if (settings->type->places == PER_TOKEN)
        return hold_out_tail(pool, settings, holds, train, val);
    const int64_t kept = settings->limit ? min64(settings->limit, train->count) : train->count;
    if (kept < how.folds)
        return refuse("%s has %s samples, which are too few for %d folds", train->source->name,
                      format_count(kept).text, how.folds);
    if (holds && kept < 2)
        return node_refuse(settings->val_node, "one sample cannot be split; set it to 0");
    const int64_t held =
        holds ? clamp64((int64_t)(held_fraction(settings, kept) * (double)kept + 0.5), 1, kept - 1) : 0;
    const Division division = {.choices = {.seed = how.seed,
                                           .kept = kept,
                                           .held = held,
                                           .from_end = settings->val.kind == VAL_LAST,
                                           .folds = how.folds,
                                           .fold = how.fold}};
    if (!take_apart(pool, division, train, val))
        return false;
    const int64_t wanted = how.folds ? kept / how.folds : held;
    if (holds && (val->count > 2 * wanted || 2 * val->count < wanted || 2 * train->count < kept - wanted))
        note("the groups are so uneven that %s of the %s samples are held out, in place of about %s",
             format_count(val->count).text, format_count(kept).text, format_count(wanted).text);
    return true;
}

bool split_sample(Pool *pool, const Split *split, int64_t count, uint64_t seed, Split *sample) {
    *sample = *split;
    return take_apart(pool, (Division){.choices = {.seed = seed, .kept = min64(count, split->count)}}, sample,
                      NULL);
}
