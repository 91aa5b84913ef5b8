#include "cmd/compare/splits.h"

#include <inttypes.h>

// What decides which samples are validated on. The last ones are the keys of the same names.
typedef enum {
    BY_DATA,
    BY_SEED,
    BY_FOLD,
    BY_FOLDS,
    BY_VAL,
    BY_GROUP,
    BY_LIMIT,
    BY_HORIZON,
    BY_FORECAST,
    CAUSE_COUNT
} Cause;

static const char *const cause_names[CAUSE_COUNT] = {"their data (its contents, or how it is read)",
                                                     "seed",
                                                     "their fold",
                                                     "folds",
                                                     "data.val",
                                                     "data.group",
                                                     "data.limit",
                                                     "data.horizon",
                                                     "data.forecast"};

// NULL for what has no bearing on this run.
typedef struct {
    const Node *of[CAUSE_COUNT];
} SplitOrigin;

static bool set_text(SplitOrigin *origin, Cause cause, const Node *near, const char *text) {
    return text && (origin->of[cause] = node_scalar(near, text));
}

// What the checkpoints of all the runs tell.
typedef struct {
    bool fingerprint, val_samples;
} Known;

// The fingerprint covers validation data that lies apart, and then no setting chooses the samples. A fraction
// has several spellings, which hold out the same samples if they hold out as many.
static bool find_origin(Pool *pool, const PastRun *run, Known known, SplitOrigin *origin) {
    const FoldSettings folds = run->job.settings.folds;
    const Node *config = run->job.config, *data = run->job.settings.data;
    const DataSettings *settings = &run->job.data_settings;
    const bool is_apart = !folds.only && val_is_separate(settings);
    const bool is_drawn = folds.only || settings->val.kind == VAL_FRACTION || settings->limit;
    for (Cause cause = is_apart ? BY_HORIZON : BY_VAL; cause < CAUSE_COUNT; cause++)
        origin->of[cause] = node_get(data, cause_names[cause] + sizeof "data");
    if (is_apart)
        origin->of[BY_VAL] = known.fingerprint ? NULL : node_get(data, "val");
    if (!is_apart && !samples_keep_order(settings) && is_drawn)
        origin->of[BY_SEED] = node_get(settings->seed < 0 ? config : data, "seed");
    origin->of[BY_DATA] = node_get(data, settings->source.bundle  ? "source"
                                         : node_get(data, "path") ? "path"
                                                                  : "type");
    if (folds.only) {
        origin->of[BY_VAL] = NULL;
        if (!set_text(origin, BY_FOLD, config, pool_format(pool, "%d", folds.only)) ||
            !set_text(origin, BY_FOLDS, config, pool_format(pool, "%d", folds.count)))
            return false;
    } else if (settings->val.kind == VAL_FRACTION && known.val_samples &&
               !set_text(origin, BY_VAL, config, pool_format(pool, "%" PRId64, run->val_samples))) {
        return false;
    }
    return !known.fingerprint ||
           set_text(origin, BY_DATA, config, pool_format(pool, "x%016" PRIx64, run->fingerprint));
}

// As bits. What only one of the two has follows from another cause, so it is named only where there is no
// other.
static unsigned causes_between(const SplitOrigin *first, const SplitOrigin *second) {
    unsigned of_both = 0, of_one = 0;
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
        if (nodes_are_equal(first->of[cause], second->of[cause]))
            continue;
        if ((first->of[cause] && second->of[cause]) || cause == BY_FOLD || cause == BY_GROUP)
            of_both |= 1U << cause;
        else
            of_one |= 1U << cause;
    }
    return of_both ? of_both : of_one;
}

static const char *name_causes(Pool *pool, unsigned causes, bool has_data_seed) {
    const char *text = "";
    for (Cause cause = 0; text && cause < CAUSE_COUNT; cause++)
        if (causes >> cause & 1)
            text = pool_format(pool, "%s%s%s", text,
                               !*text                  ? ""
                               : causes >> (cause + 1) ? ", "
                                                       : " and ",
                               cause == BY_SEED && has_data_seed ? "data.seed" : cause_names[cause]);
    return text;
}

// Only a checkpoint has the data's fingerprint, so where one is missing the data goes by its path.
bool splits_number(Pool *pool, PastRun *runs, int count, Splits *splits) {
    SplitOrigin *origins = POOL_NEW(pool, SplitOrigin, count); // of each split
    Known known = {true, true};
    bool has_data_seed = false;
    unsigned causes = 0;
    *splits = (Splits){0};
    for (const PastRun *run = runs; run < runs + count; run++) {
        known.fingerprint &= run->has_checkpoint || !past_run_was_validated(run);
        known.val_samples &= run->val_samples || !past_run_was_validated(run);
    }
    for (PastRun *run = runs; origins && run < runs + count; run++) {
        SplitOrigin origin = {0};
        int split = 0;
        if (!past_run_was_validated(run))
            continue;
        if (!find_origin(pool, run, known, &origin))
            return false;
        for (; split < splits->count && causes_between(&origin, &origins[split]); split++)
            causes |= causes_between(&origin, &origins[split]);
        origins[split] = origin;
        splits->count += split == splits->count;
        has_data_seed |= run->job.data_settings.seed >= 0;
        event_integer(&run->row, "split", split + 1);
    }
    splits->differ_in_seed = causes >> BY_SEED & 1;
    splits->causes = origins ? name_causes(pool, causes, has_data_seed) : NULL;
    return splits->causes != NULL;
}
