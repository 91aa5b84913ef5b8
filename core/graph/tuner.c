#include "core/graph/tuner.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/base/hash.h"
#include "core/base/notice.h"
#include "core/graph/contest.h"
#include "core/ops/exchange.h"

typedef struct {
    Tuner *tuner;
    Backend *backend;
    Graph *graph;
    Pool pool;
    Contest *contests; // in the order of their first ops
    int contest_count;
} Tuning;

bool tuner_open(Tuner *tuner, const Backend *backend, const char *folder) {
    *tuner = (Tuner){.may_branch = true, .timed = json_array(), .dropped = json_array()};
    return tuner->timed && tuner->dropped ? verdicts_open(&tuner->verdicts, backend->platform, folder)
                                          : fail("out of memory");
}

void tuner_close(Tuner *tuner) {
    verdicts_close(&tuner->verdicts);
    json_decref(tuner->timed);
    json_decref(tuner->dropped);
    *tuner = (Tuner){0};
}

static void hash_text(Hash *hash, const char *text) {
    hash_add(hash, text, strlen(text) + 1);
}

// Which output of the span's earlier ops a tensor is, or -1.
static int source_of(OpSpan span, const Op *reader, Tensor *tensor) {
    for (const Op *op = span.ops; op < reader; op++)
        for (int i = 0; i < OP_OUTPUTS; i++)
            if (op->out[i] == tensor_owner(tensor))
                return (int)(op - span.ops) * OP_OUTPUTS + i;
    return -1;
}

// All that a kernel could choose its code by, and nothing that tells one layer from its like.
static void hash_span(Hash *hash, OpSpan span) {
    for (const Op *op = span.ops; op < span.ops + span.count; op++) {
        hash_text(hash, op->type->name);
        hash_text(hash, op->type->describe ? op->type->describe(op).text : "");
        hash_text(hash, format_short("%d %d %d", op->activation.kind, op->training, op->accumulate).text);
        for (int i = 0; i < OP_OPERANDS; i++) {
            Tensor *tensor = op_operand(op, i);
            if (!tensor)
                continue;
            const int link = i < OP_INPUTS ? source_of(span, op, tensor) : span_exports(span, tensor);
            hash_text(hash, format_short("%d %d %d", i, tensor->dtype, link).text);
            hash_text(hash, format_shape(tensor->shape).text);
        }
    }
}

static void finish_key(Hash *hash, const Backend *backend, char key[VERDICT_KEY_BYTES]) {
    hash_text(hash, format_short("%d", backend->precision).text);
    snprintf(key, VERDICT_KEY_BYTES, "%016" PRIx64, hash_value(hash));
}

// For `count` ops from `first`, with those of the candidates that take as many.
static bool add_contest(Tuning *tuning, int first, int count, const Candidate *found, int found_count) {
    Contest contest = {.span = {&tuning->graph->ops[first], count}};
    for (int i = 0; i < found_count; i++)
        if (found[i].op_count == count &&
            !POOL_APPEND(&tuning->pool, contest.candidates, contest.candidate_count, found[i]))
            return false;
    Hash hash;
    hash_start(&hash);
    hash_span(&hash, contest.span);
    finish_key(&hash, tuning->backend, contest.key);
    return POOL_APPEND(&tuning->pool, tuning->contests, tuning->contest_count, contest);
}

// An op without candidates is timed too if a span covers it, since spans compete with their parts.
static bool list_contests(Tuning *tuning) {
    const OpSpan all = graph_span(tuning->graph);
    for (int first = 0, covered = 0; first < all.count; first++) {
        Candidate found[MOST_CANDIDATES];
        const int count = tuning->backend->probe->candidates(tuning->backend, all, first, found);
        bool has_length[MOST_FUSED_OPS + 1] = {false};
        for (int i = 0; i < count; i++) {
            if (found[i].op_count > 1 && tuning->tuner->keeps_ops_apart)
                continue;
            has_length[found[i].op_count] = true;
            covered = (int)max64(covered, first + found[i].op_count);
        }
        has_length[1] = first < covered;
        for (int length = 1; length <= MOST_FUSED_OPS; length++)
            if (has_length[length] && !add_contest(tuning, first, length, found, count))
                return false;
    }
    return true;
}

static bool is_open(const Tuner *tuner, const char *key) {
    return tuner->holds_contests && !verdict_choice(verdicts_find(&tuner->verdicts, key));
}

static bool hold_contests(Tuning *tuning) {
    Tuner *tuner = tuning->tuner;
    bool ok = true;
    for (int i = 0; ok && i < tuning->contest_count; i++) {
        const Contest *contest = &tuning->contests[i];
        if (!is_open(tuner, contest->key))
            continue;
        notice_count("tuning", i, tuning->contest_count);
        ok = contest_hold(contest, tuning->backend, tuning->graph, &tuner->verdicts);
        if (!ok)
            error_prepend("%s, %s: ", contest->span.ops->layer, span_name(contest->span).text);
    }
    notice_count("tuning", tuning->contest_count, tuning->contest_count);
    return ok;
}

// Appends a row to `list` for each candidate in `results`, with its result under `field`.
static json_t *with_rows(json_t *list, OpSpan span, json_t *results, const char *field) {
    const char *name = NULL;
    json_t *result = NULL;
    json_object_foreach(results, name, result) {
        list = json_with_item(list, json_pack("{s:s, s:s, s:s, s:s, s:O}", "layer", span.ops->layer, "ops",
                                              span_name(span).text, "input",
                                              format_shape(span.ops->in[0]->shape).text, "candidate", name,
                                              field, result));
    }
    return list;
}

// Notes that the program depends on this verdict, if there is one.
static bool use_verdict(Tuner *tuner, const char *key, OpSpan span, json_t **verdict) {
    *verdict = verdicts_find(&tuner->verdicts, key);
    if (!verdict_choice(*verdict) || json_object_get(tuner->verdicts.used, key))
        return true;
    tuner->timed = with_rows(tuner->timed, span, json_object_get(*verdict, "timed"), "nanoseconds");
    tuner->dropped = with_rows(tuner->dropped, span, json_object_get(*verdict, "dropped"), "reason");
    return (tuner->timed && tuner->dropped && json_object_set(tuner->verdicts.used, key, *verdict) == 0) ||
           fail("out of memory");
}

static int chosen_candidate(const Contest *contest, const json_t *verdict) {
    for (int i = 0; verdict_choice(verdict) && i < contest->candidate_count; i++)
        if (strcmp(contest->candidates[i].name, verdict_choice(verdict)) == 0)
            return contest->candidates[i].id;
    return 0;
}

// The quickest way from an op to the end of the graph.
typedef struct {
    int64_t nanoseconds;
    int op_count, candidate; // of its first call
} Route;

static bool choose_calls(Tuning *tuning, CallList *list) {
    const OpSpan all = graph_span(tuning->graph);
    Route *routes = POOL_NEW(&tuning->pool, Route, all.count + 1);
    for (int first = all.count - 1, next = tuning->contest_count - 1; routes && first >= 0; first--) {
        Route best = {INT64_MAX}, single = {routes[first + 1].nanoseconds, 1};
        for (; next >= 0 && tuning->contests[next].span.ops == &all.ops[first]; next--) {
            const Contest *contest = &tuning->contests[next];
            json_t *verdict = NULL;
            if (!use_verdict(tuning->tuner, contest->key, contest->span, &verdict))
                return false;
            Route route = {verdict_nanoseconds(verdict) + routes[first + contest->span.count].nanoseconds,
                           contest->span.count, chosen_candidate(contest, verdict)};
            if (route.op_count == 1)
                single = route;
            else if (route.candidate && route.nanoseconds < best.nanoseconds)
                best = route;
        }
        routes[first] = best.nanoseconds <= single.nanoseconds ? best : single;
    }
    for (int first = 0; routes && first < all.count; first += routes[first].op_count)
        list->calls[list->count++] = (Call){
            .op = &all.ops[first], .op_count = routes[first].op_count, .candidate = routes[first].candidate};
    return routes != NULL;
}

// Replaces the verdict that chose this call with one for the plain kernels.
static bool overrule(Tuning *tuning, const Call *call) {
    const Contest *contest = tuning->contests;
    while (contest->span.ops != call->op || contest->span.count != call->op_count)
        contest++;
    Verdicts *verdicts = &tuning->tuner->verdicts;
    const json_t *verdict = verdicts_find(verdicts, contest->key);
    note("%s goes back to its plain kernel, and the last digits may differ, because '%s' no longer plans: %s",
         call->op->layer, verdict_choice(verdict), error_last()->message);
    json_t *plain =
        json_pack("{s:s, s:I}", "choice", "", "nanoseconds", (json_int_t)verdict_nanoseconds(verdict));
    json_object_del(verdicts->used, contest->key);
    return verdicts_add_for_now(verdicts, contest->key, plain);
}

// A candidate that won in an earlier run may have lost a library since.
static bool choose_and_prepare(Tuning *tuning, Program *program) {
    Backend *backend = program->backend;
    Call *calls = program->list.calls;
    while (choose_calls(tuning, &program->list)) {
        Call *call = calls, *end = calls + program->list.count;
        while (call < end && backend->prepare(backend, call))
            call++;
        if (call == end)
            return true;
        if (!call->candidate) {
            error_prepend("%s: ", call->op->layer);
            return false;
        }
        if (!overrule(tuning, call))
            return false;
        program_free(program);
        *program = (Program){backend, {calls}};
    }
    return false;
}

// Sums over ranks are left out of the trial, and so of the key.
static void key_of_program(const Program *program, char key[VERDICT_KEY_BYTES]) {
    Hash hash;
    hash_start(&hash);
    hash_text(&hash, BRANCHES_CANDIDATE);
    for (const Call *call = program->list.calls; call < program->list.calls + program->list.count; call++)
        if (call->op->type != &exchange_op) {
            hash_span(&hash, call_span(call));
            hash_text(&hash, call->algorithm);
        }
    finish_key(&hash, program->backend, key);
}

static bool try_branches(Tuner *tuner, Program *program, Graph *graph) {
    char key[VERDICT_KEY_BYTES];
    json_t *verdict = NULL;
    key_of_program(program, key);
    if (!program_plan(program, graph))
        return false;
    calls_link_branches(&program->list);
    if (is_open(tuner, key) && !contest_hold_for_branches(key, program, graph, &tuner->verdicts))
        return false;
    if (!use_verdict(tuner, key, graph_span(graph), &verdict))
        return false;
    program->list.branched = verdict_choice(verdict) && *verdict_choice(verdict);
    return true;
}

bool tuner_compile(Tuner *tuner, Program *program, Graph *graph, Backend *backend) {
    CallList *list = &program->list;
    Tuning tuning = {.tuner = tuner, .backend = backend, .graph = graph};
    bool ok = program_begin(program, graph, backend) && list_contests(&tuning) && hold_contests(&tuning) &&
              choose_and_prepare(&tuning, program);
    pool_free(&tuning.pool);
    if (!ok)
        return false;
    list->tuned = true;
    if (tuner->may_branch && calls_choose_branches(list) && !try_branches(tuner, program, graph))
        return false;
    if (list->branched)
        return true;
    for (Call *call = list->calls; call < list->calls + list->count; call++)
        call->aside = false;
    return program_plan(program, graph);
}
