#include "core/engine/tallies.h"

#include <string.h>

#include "core/engine/readback.h"

bool tallies_open(Tallies *tallies, const Heads *heads) {
    for (int i = 0; i < heads->count; i++) {
        const Head *head = &heads->items[i];
        HeadTally *tally = &tallies->heads[i];
        const TargetKind kind = head_type(head)->target;
        tally->ranking.classes = head_width(head);
        if (head_is_tallied(head) && kind != TARGET_CLASS &&
            !(tally->columns = POOL_NEW(&tallies->pool, ColumnTally, head_width(head))))
            return false;
        if (kind == TARGET_NUMBERS && !(tally->pairs = POOL_NEW(&tallies->pool, NumberPair, MOST_PAIRS)))
            return false;
    }
    return true;
}

static void start_again(Tallies *tallies, const Heads *heads) {
    for (int i = 0; tallies->is_finished && i < heads->count; i++) {
        HeadTally *tally = &tallies->heads[i];
        if (tally->columns)
            memset(tally->columns, 0, (size_t)head_width(&heads->items[i]) * sizeof *tally->columns);
        ranking_clear(&tally->ranking);
        tally->pair_count = tally->thinning = 0;
    }
    tallies->is_finished = false;
}

bool tallies_add(Tallies *tallies, const Heads *heads, Backend *backend, const Pass *pass,
                 const Memory *memory) {
    const Range all = {0, pass->kind.samples};
    bool ok = true;
    start_again(tallies, heads);
    for (int i = 0; ok && i < heads->count; i++) {
        const Head *head = &heads->items[i];
        if (!head_is_tallied(head))
            continue;
        Pool pool = {0};
        float *outputs = read_samples(&pool, backend, memory, pass->outputs[i], all);
        const char *targets = outputs ? read_samples(&pool, backend, memory, pass->targets[i], all) : NULL;
        const int64_t target_bytes = tensor_bytes(pass->targets[i]) / all.end;
        ok = targets != NULL;
        for (int64_t sample = 0; ok && sample < all.end; sample++)
            ok = head_type(head)->tally(head, &tallies->heads[i], outputs + sample * head_width(head),
                                        targets + sample * target_bytes);
        pool_free(&pool);
    }
    return ok;
}

static bool merge_rankings(Ranking *ranking, Ranks *ranks) {
    Pool pool = {0};
    int64_t count = ranking->count, kept_bits = -ranking->lost_bits;
    const RankedCount *all = ranks_minimum(ranks, &kept_bits)
                                 ? ranks_concatenate(ranks, &pool, ranking->counts, sizeof *all, &count)
                                 : NULL;
    ranking_clear(ranking);
    ranking->lost_bits = -kept_bits;
    const bool ok = all && ranking_merge(ranking, all, count);
    ranking_sort(ranking);
    pool_free(&pool);
    return ok;
}

// A rank may have had no pass at all.
bool tallies_finish(Tallies *tallies, const Heads *heads, Ranks *ranks) {
    start_again(tallies, heads);
    tallies->is_finished = true;
    for (int i = 0; i < heads->count; i++) {
        const Head *head = &heads->items[i];
        HeadTally *tally = &tallies->heads[i];
        const int64_t sums = head_width(head) * (int64_t)(sizeof(ColumnTally) / sizeof(double));
        ranking_sort(&tally->ranking);
        if (tally->columns && !ranks_sum(ranks, (double *)tally->columns, sums))
            return false;
        if (ranks_count(ranks) > 1 && head_is_ranked(head) && !merge_rankings(&tally->ranking, ranks))
            return false;
    }
    return true;
}

void tallies_free(Tallies *tallies) {
    for (int i = 0; i < MOST_OUTPUTS; i++)
        ranking_free(&tallies->heads[i].ranking);
    pool_free(&tallies->pool);
}
