// Several runs side by side, from their folders alone.
#include <math.h>
#include <string.h>

#include "cmd/compare/differences.h"
#include "cmd/compare/splits.h"
#include "core/base/json.h"
#include "core/base/path.h"
#include "core/report/comparison_page.h"
#include "core/report/comparison_text.h"
#include "core/report/means.h"
#include "core/report/ranking.h"

enum { OUT };

enum { RUNS, MEANS, KIND_COUNT };

// A run, or a folder of folds by its means.
typedef struct {
    json_t *row;
    const Job *job;
} Entrant;

typedef struct {
    Pool *pool;
    PastRun *runs;
    int count;
    Entrant *entrants[KIND_COUNT];
    int entrant_counts[KIND_COUNT];
    Splits splits;
    Event event;
} RunComparison;

static bool read_runs(RunComparison *comparison, const Invocation *invocation) {
    RunPlaces places = {0};
    for (int i = 0; i < invocation->operand_count; i++)
        if (!run_places_add(comparison->pool, &places, invocation->operands[i]))
            return false;
    if (!places.count)
        return refuse("there is no run to compare; a sweep has runs only with --train");
    comparison->runs = POOL_NEW(comparison->pool, PastRun, places.count);
    for (int i = 0; comparison->runs && i < places.count; i++) {
        PastRun *run = &comparison->runs[comparison->count++];
        run->place = places.items[i];
        if (!past_run_read(comparison->pool, invocation->command, run))
            return false;
    }
    return comparison->runs != NULL;
}

static bool enter(RunComparison *comparison, int kind, json_t *row, const Job *job) {
    event_append(&comparison->event,
                 json_object_get(comparison->event.fields, kind == RUNS ? "runs" : "means"),
                 json_incref(row));
    return POOL_APPEND(comparison->pool, comparison->entrants[kind], comparison->entrant_counts[kind],
                       ((Entrant){row, job}));
}

// The folds of one folder follow one another. Their mean's `split` lists theirs.
static bool enter_mean(RunComparison *comparison, const PastRun *first) {
    json_t *rows = json_array(), *splits = json_array();
    for (const PastRun *run = first;
         run < comparison->runs + comparison->count && run->place.parent == first->place.parent; run++)
        if (past_run_was_validated(run)) {
            rows = json_with_item(rows, json_incref(run->row.fields));
            splits = json_with_item(splits, json_incref(json_object_get(run->row.fields, "split")));
        }
    Event mean = {json_object(), .broken = !rows};
    event_text(&mean, "run", first->place.parent);
    event_integer(&mean, "folds", (int64_t)json_array_size(rows));
    event_value(&mean, "split", splits);
    const bool ok = means_add(&mean, rows) &&
                    (!json_array_size(rows) || enter(comparison, MEANS, mean.fields, &first->job));
    json_decref(mean.fields);
    json_decref(rows);
    return ok && (!comparison->event.broken || fail("out of memory"));
}

static bool enter_all(RunComparison *comparison) {
    event_value(&comparison->event, "runs", json_array());
    event_value(&comparison->event, "means", json_array());
    for (PastRun *run = comparison->runs; run < comparison->runs + comparison->count; run++) {
        const bool opens_folds =
            run->place.parent && (run == comparison->runs || run[-1].place.parent != run->place.parent);
        event_integer(&run->row, "batch_size", run->job.settings.batch_size);
        if (run->place.parent)
            event_text(&run->row, "fold_of", run->place.parent);
        if (run->row.broken)
            return fail("out of memory");
        if (!enter(comparison, RUNS, run->row.fields, &run->job) ||
            (opens_folds && !enter_mean(comparison, run)))
            return false;
    }
    return true;
}

// Runs that watched different metrics, or whose losses differ, meet on the leading metric.
static bool judged_alike(const Job *first, const Job *second) {
    const bool by_loss = node_is_word(first->settings.monitor, usual_measures[MEASURE_LOSS].key.text);
    return node_is_word(first->settings.monitor, second->settings.monitor->text) &&
           (!by_loss || (nodes_are_equal(node_get(first->config, "loss"), node_get(second->config, "loss")) &&
                         nodes_are_equal(first->settings.outputs, second->settings.outputs)));
}

typedef struct {
    Measure score;
    json_t *row; // NULL unless two have the score
} Winner;

// Among the entrants that have this split or, where it is NULL, any.
static bool find_winner(const RunComparison *comparison, int kind, const json_t *split, Winner *winner) {
    Pool pool = {0};
    json_t *rows = json_array();
    const Job *first = NULL;
    bool alike = true;
    for (int i = 0; i < comparison->entrant_counts[kind]; i++) {
        const Entrant *entrant = &comparison->entrants[kind][i];
        const json_t *own = json_object_get(entrant->row, "split");
        if (!own || (split && !json_equal(own, split)))
            continue;
        first = first ? first : entrant->job;
        alike &= judged_alike(first, entrant->job);
        rows = json_with_item(rows, json_incref(entrant->row));
    }
    const char *monitor =
        first && alike ? first->settings.monitor->text : usual_measures[MEASURE_LOSS].key.text;
    const int *order =
        (rows || fail("out of memory")) && ranking_measure(&pool, rows, monitor, !alike, &winner->score)
            ? ranking_order(&pool, rows, &winner->score)
            : NULL;
    const bool has_rival = order && json_array_size(rows) > 1 &&
                           !isnan(ranking_value(json_array_get(rows, (size_t)order[1]), &winner->score));
    winner->row = has_rival ? json_array_get(rows, (size_t)*order) : NULL;
    json_decref(rows);
    pool_free(&pool);
    return order != NULL;
}

// Each split has a best of its own. `*marked` says whether any has.
static bool mark_best(const RunComparison *comparison, int kind, bool *marked) {
    const Entrant *entrants = comparison->entrants[kind], *end = entrants + comparison->entrant_counts[kind];
    for (const Entrant *entrant = entrants; entrant < end; entrant++) {
        const json_t *split = json_object_get(entrant->row, "split");
        Winner winner = {0};
        if (json_object_get(entrant->row, "best"))
            continue;
        if (split && !find_winner(comparison, kind, split, &winner))
            return false;
        *marked |= winner.row != NULL;
        for (const Entrant *other = entrant; other < end; other++)
            if ((other == entrant || json_equal(split, json_object_get(other->row, "split"))) &&
                json_object_set_new(other->row, "best", json_boolean(other->row == winner.row)) != 0)
                return fail("out of memory");
    }
    return true;
}

// Whether nothing but folds was given, and each folder has the same ones.
static bool means_stand_for_all(const RunComparison *comparison) {
    const Entrant *means = comparison->entrants[MEANS];
    for (int i = 0; i < comparison->count; i++)
        if (!comparison->runs[i].place.parent && past_run_was_validated(&comparison->runs[i]))
            return false;
    for (int i = 0; i < comparison->entrant_counts[MEANS]; i++)
        if (!json_equal(json_object_get(means[i].row, "split"), json_object_get(means->row, "split")))
            return false;
    return comparison->entrant_counts[MEANS] > 0;
}

static const char *describe_splits(const RunComparison *comparison, bool marked) {
    return pool_format(
        comparison->pool,
        "the runs were validated on different data or splits, since they differ in %s; %s%s",
        comparison->splits.causes,
        marked ? "only scores of one split can be compared, and the best of each is marked"
               : "their scores cannot be compared",
        comparison->splits.differ_in_seed ? ". One data.seed keeps the split, whatever the seed" : "");
}

static const char *describe_winner(const RunComparison *comparison, int kind, const Winner *winner) {
    int unfinished = 0;
    for (int i = 0; i < comparison->count; i++)
        unfinished += strcmp(json_text_at(comparison->runs[i].row.fields, "status"), "unfinished") == 0;
    const bool seeds_differ = setting_of(comparison->runs->row.fields, "seed");
    if (!winner->row)
        return !comparison->splits.count ? "no run has been validated, so none is the best"
               : kind == MEANS ? "each fold was validated on samples of its own, so their mean counts and "
                                 "none is the best"
               : comparison->count > 1 ? "no two runs have a validation score to compare"
                                       : "";
    return pool_format(comparison->pool, "%s has the best %s%s, %.4g%s%s", json_text_at(winner->row, "run"),
                       kind == MEANS ? "mean " : "", winner->score.key.text,
                       ranking_value(winner->row, &winner->score),
                       seeds_differ ? "; the seeds differ, so its lead may be luck" : "",
                       unfinished ? format_short("; %d of the %d runs %s unfinished", unfinished,
                                                 comparison->count, unfinished == 1 ? "is" : "are")
                                        .text
                                  : "");
}

static bool conclude(RunComparison *comparison) {
    Event *event = &comparison->event;
    const int kind = means_stand_for_all(comparison) ? MEANS : RUNS;
    const bool comparable = kind == MEANS || comparison->splits.count <= 1;
    bool marked = false;
    Winner winner;
    if (!mark_best(comparison, RUNS, &marked) || !mark_best(comparison, MEANS, &marked) ||
        !find_winner(comparison, kind, NULL, &winner))
        return false;
    const char *advice =
        comparable ? describe_winner(comparison, kind, &winner) : describe_splits(comparison, marked);
    if (!advice)
        return false;
    if (*winner.score.key.text)
        event_text(event, "monitor", winner.score.key.text);
    event_integer(event, "splits", comparison->splits.count);
    event_flag(event, "comparable", comparable);
    event_value(event, "best",
                comparable && winner.row ? json_incref(json_object_get(winner.row, "run")) : json_null());
    event_text(event, "advice", advice);
    return true;
}

static bool write_page(RunComparison *comparison, const char *out) {
    const char *path = path_join(comparison->pool, out, "compare.html");
    const char **folders = POOL_NEW(comparison->pool, const char *, comparison->count);
    if (!path || !folders || !folder_create(out))
        return false;
    for (int i = 0; i < comparison->count; i++)
        folders[i] = comparison->runs[i].place.path;
    event_text(&comparison->event, "page", path);
    return (!comparison->event.broken || fail("out of memory")) &&
           comparison_page_write(path, comparison->event.fields, folders);
}

static bool find_differences(RunComparison *comparison) {
    json_t *keys = differences_find(comparison->pool, comparison->runs, comparison->count);
    event_value(&comparison->event, "differing", keys);
    return keys && splits_number(comparison->pool, comparison->runs, comparison->count, &comparison->splits);
}

static bool compare_runs(Invocation *invocation) {
    RunComparison comparison = {.pool = invocation->pool, .event = event_new("compare")};
    const bool ok = arguments_lack_overrides(invocation) && read_runs(&comparison, invocation) &&
                    find_differences(&comparison) && enter_all(&comparison) && conclude(&comparison) &&
                    write_page(&comparison, invocation->flags[OUT] ? invocation->flags[OUT] : "runs/compare");
    for (int i = 0; i < comparison.count; i++)
        json_decref(comparison.runs[i].row.fields);
    if (!ok)
        json_decref(comparison.event.fields);
    return ok && command_report(invocation, comparison.event, comparison_print);
}

const Command compare_command = {
    .name = "compare",
    .operands = "RUN...",
    .summary = "show runs side by side, with their curves",
    .fewest_operands = 1,
    .most_operands = INT_MAX,
    .flags = {[OUT] = {"--out", "DIR", "for compare.html; runs/compare by default"}},
    .details = "Prints a row for each run: the settings that differ, its best validation, and its time.\n"
               "compare.html has the same, and the runs' curves laid over one another.\n"
               "A RUN is a run's folder. That of a sweep or of folds stands for the runs in it.",
    .run = compare_runs,
};
