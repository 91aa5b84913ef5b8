// Every metric of a model, under the name that reports give it.
#pragma once

#include "core/heads/outputs.h"

// What the losses added up over some passes.
typedef struct {
    double of[MOST_OUTPUTS][SUM_COUNT];
} Sums;

typedef struct {
    Sums sums;
    const int64_t *confusion[MOST_OUTPUTS]; // only after an evaluation, and where a head has one
    const ClassPrecision *precisions;       // likewise, for a detector's one head
    const HeadTally *tallies;               // likewise, for each head
} Totals;

HeadTotals totals_of_head(const Totals *totals, const Heads *heads, int index);

void sums_add(Sums *total, const Sums *part);

static inline double sums_samples(const Sums *sums) {
    return sums->of[0][SUM_SAMPLES];
}

// The weighted sum of the heads' losses. A head that had no target adds nothing.
double sums_loss(const Sums *sums, const Heads *heads);

typedef struct {
    const char *name; // `accuracy`, or with several outputs `policy_accuracy`
    const Metric *metric;
    const Head *head; // NULL for the whole loss
    bool is_absent;   // its type of head has it, but not this one
} Score;

// The first is the whole loss.
typedef struct {
    const Heads *heads;
    Score *items;
    int count;
} Scores;

// The heads are bound, and outlive the list.
bool scores_list(Scores *scores, const Heads *heads, Pool *pool);

static inline bool score_is_in(const Score *score, MetricScope scope) {
    return !score->is_absent && score->metric->scope <= scope;
}

double score_value(const Scores *scores, const Score *score, const Totals *totals);

// The score that `node` names as val_NAME, or NULL with an error that lists them.
const Score *scores_find(const Scores *scores, const Node *node);

// What to try, where a report's scores are no better than the baseline; otherwise an empty text. `prefix` is
// that of their names.
const char *scores_advise(Pool *pool, const Scores *scores, const json_t *fields, const char *prefix);

// For reports, which know no metric by name: see core/report/metrics.h.
json_t *scores_to_json(const Scores *scores, MetricScope scope);
