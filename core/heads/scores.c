#include "core/heads/scores.h"

#include <string.h>
#include <strings.h>

void sums_add(Sums *total, const Sums *part) {
    for (int head = 0; head < MOST_OUTPUTS; head++)
        for (int i = 0; i < SUM_COUNT; i++)
            total->of[head][i] += part->of[head][i];
}

static double mean_loss(HeadTotals totals) {
    return totals.sums[SUM_LOSS] / totals.sums[SUM_DIVISOR];
}

double sums_loss(const Sums *sums, const Heads *heads) {
    double total = 0;
    int counted = 0;
    for (int i = 0; i < heads->count; i++)
        if (sums->of[i][SUM_DIVISOR] > 0) {
            total += heads->items[i].weight * mean_loss((HeadTotals){.sums = sums->of[i]});
            counted++;
        }
    return counted ? total : NAN;
}

static const Metric loss_metric = {"loss", "loss", "loss", mean_loss, .prominence = 1};

static bool add_score(Scores *scores, Pool *pool, const Head *head, const Metric *metric) {
    const Score score = {.name = head && scores->heads->count > 1
                                     ? pool_format(pool, "%s_%s", head->name, metric->name)
                                     : metric->name,
                         .metric = metric,
                         .head = head,
                         .is_absent = metric->applies && !metric->applies(head)};
    for (int i = 0; head && score.name && i < scores->count; i++)
        if (strcmp(scores->items[i].name, score.name) == 0)
            return node_refuse(head->node, "two outputs would both report '%s'; rename one", score.name);
    return score.name && POOL_APPEND(pool, scores->items, scores->count, score);
}

bool scores_list(Scores *scores, const Heads *heads, Pool *pool) {
    *scores = (Scores){.heads = heads};
    bool ok = add_score(scores, pool, NULL, &loss_metric);
    for (const Head *head = heads->items; ok && head < heads->items + heads->count; head++) {
        ok = heads->count == 1 || add_score(scores, pool, head, &loss_metric);
        for (const Metric *metric = head_type(head)->metrics; ok && metric->name; metric++)
            ok = add_score(scores, pool, head, metric);
    }
    return ok;
}

HeadTotals totals_of_head(const Totals *totals, const Heads *heads, int index) {
    return (HeadTotals){.head = &heads->items[index],
                        .sums = totals->sums.of[index],
                        .confusion = totals->confusion[index],
                        .precisions = totals->precisions,
                        .tally = totals->tallies ? &totals->tallies[index] : NULL,
                        .classes = head_width(&heads->items[index])};
}

double score_value(const Scores *scores, const Score *score, const Totals *totals) {
    if (!score->head)
        return sums_loss(&totals->sums, scores->heads);
    return score->metric->value(
        totals_of_head(totals, scores->heads, (int)(score->head - scores->heads->items)));
}

const char *scores_advise(Pool *pool, const Scores *scores, const json_t *fields, const char *prefix) {
    const Heads *heads = scores->heads;
    for (const Head *head = heads->items; head < heads->items + heads->count; head++) {
        const ShortText own =
            heads->count > 1 ? format_short("%s%s_", prefix, head->name) : format_short("%s", prefix);
        const char *advice = head_type(head)->advise && head->weight > 0
                                 ? head_type(head)->advise(pool, head, (ScoreSheet){fields, own.text})
                                 : "";
        if (!advice || *advice)
            return advice && heads->count > 1 ? pool_format(pool, "for %s, %s", head->name, advice) : advice;
    }
    return "";
}

const Score *scores_find(const Scores *scores, const Node *node) {
    Suggestion own = {.given = ""};
    for (const Score *score = scores->items; score < scores->items + scores->count; score++) {
        const ShortText key = format_short("val_%s", score->name);
        if (!score_is_in(score, FROM_VALIDATION) || score->metric->is_baseline)
            continue;
        if (strcasecmp(key.text, node->text) == 0)
            return score;
        if (strcasecmp(score->name, node->text) == 0) {
            node_refuse(node, "did you mean '%s'?", key.text);
            return NULL;
        }
        suggestion_offer(&own, key.text);
    }
    node_refuse(node, "there is no '%.100s'; this task has only %s", node->text, own.all);
    return NULL;
}

// Of its head's scores in that kind of report, the most prominent leads; of equals, the last.
static bool leads(const Scores *scores, const Score *score, MetricScope scope) {
    const Score *best = NULL;
    for (const Score *other = scores->items + 1; other < scores->items + scores->count; other++)
        if (other->head == score->head && score_is_in(other, scope) &&
            (!best || other->metric->prominence >= best->metric->prominence))
            best = other;
    return score == best;
}

json_t *scores_to_json(const Scores *scores, MetricScope scope) {
    json_t *list = json_array();
    for (const Score *score = scores->items; score < scores->items + scores->count; score++) {
        const Metric *metric = score->metric;
        if (score_is_in(score, scope))
            list = json_with_item(
                list,
                json_pack("{s:s, s:s*, s:s, s:s, s:b, s:b, s:b, s:b, s:b, s:b}", "name", score->name,
                          "output", score->head && scores->heads->count > 1 ? score->head->name : NULL,
                          "title", metric->title, "brief", metric->brief, "rises", metric->rises, "is_share",
                          metric->is_share, "is_drawn", metric->prominence > 0, "is_baseline",
                          metric->is_baseline, "leads_training", leads(scores, score, FROM_TRAINING),
                          "leads_validation", leads(scores, score, FROM_VALIDATION)));
    }
    return list;
}
