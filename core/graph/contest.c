#include "core/graph/contest.h"

#include <math.h>

#include "core/graph/testbed.h"

// A candidate must gain more than timings scatter, so that equal ones leave the plain kernels in place.
static const double clear_gain = 0.98;

typedef struct {
    Testbed bed;
    json_t *timed, *dropped; // by name
    const char *choice;
    double seconds;  // of the choice
    bool may_change; // it lacked memory, or something that the user can install
} Standing;

static bool has_faulted(const Testbed *bed) {
    const Error cause = *error_last();
    bool faulted = !bed->backend->read(bed->backend, &(char){0}, bed->blocks[STORAGE_BATCH], 1);
    *error_last() = cause;
    return faulted;
}

static bool dropped_for(const char *stage) {
    error_prepend("%s: ", stage);
    return false;
}

static bool time_list(Testbed *bed, const CallList *list, double *seconds) {
    return bed->backend->probe->time(bed->backend, list, &bed->memory, seconds);
}

// A backend records a list at its second run. Without `exact`, the first must be near the expected results;
// with it, the first must have those bits.
static bool check_and_time(Testbed *bed, CallList *list, const uint64_t *exact, double *seconds) {
    uint64_t first = 0, second = 0;
    if (!testbed_run(bed, list, &first))
        return dropped_for("it fails to launch");
    if (exact && first != *exact)
        return fail("it is wrong: its bits differ from those of a run in order");
    if (!exact && !testbed_check(bed))
        return dropped_for("it is wrong");
    if (!testbed_run(bed, list, &second))
        return dropped_for("it fails to record");
    if (second != first)
        return fail("it does not repeat: a second run gave other bits");
    return time_list(bed, list, seconds) || dropped_for("it fails to launch");
}

static bool enter_time(Standing *standing, const char *name, double seconds) {
    return json_object_set_new(standing->timed, name, json_integer(llround(1e9 * seconds))) == 0 ||
           fail("out of memory");
}

// Enters a candidate's time, or with `passed` false, the error that it is dropped for.
static bool enter(Standing *standing, const char *name, bool passed, double seconds) {
    if (passed && seconds < clear_gain * standing->seconds) {
        standing->choice = name;
        standing->seconds = seconds;
    }
    if (passed)
        return enter_time(standing, name, seconds);
    if (json_object_set_new(standing->dropped, name, json_string(error_last()->message)) != 0)
        return fail("out of memory");
    standing->may_change |= error_last()->kind == ERROR_INPUT;
    if (!has_faulted(&standing->bed))
        return true;
    error_prepend("'%s' faulted the GPU in its trial, and ", name);
    error_append(". Run the command again: it will be left out");
    standing->choice = NULL;
    return false;
}

static bool time_plain(Standing *standing, const CallList *list) {
    return time_list(&standing->bed, list, &standing->seconds) &&
           enter_time(standing, "plain", standing->seconds);
}

static bool try_candidate(Standing *standing, OpSpan span, const Candidate *candidate) {
    Backend *backend = standing->bed.backend;
    Call call = {.op = span.ops, .op_count = span.count, .candidate = candidate->id};
    CallList list = {&call, 1, .on_trial = true};
    double seconds = 0;
    const bool planned = backend->prepare(backend, &call),
               fits = planned && testbed_fit(&standing->bed, &list);
    standing->may_change |= planned && !fits;
    bool passed =
        fits ? check_and_time(&standing->bed, &list, NULL, &seconds) : dropped_for("it fails to plan");
    bool ok = enter(standing, candidate->name, passed, seconds);
    program_free(&(Program){.backend = backend, .list = list});
    return ok;
}

// Their results become the expected ones. `*has_room` turns false where the device lacks the memory.
static bool run_plain(Standing *standing, OpSpan span, bool is_timed, bool *has_room) {
    Testbed *bed = &standing->bed;
    Call calls[MOST_FUSED_OPS];
    Program plain = {bed->backend, {calls, span.count, .on_trial = true}};
    for (int i = 0; i < span.count; i++)
        calls[i] = (Call){.op = &span.ops[i], .op_count = 1};
    bool ok = program_prepare(&plain);
    *has_room = ok && testbed_fit(bed, &plain.list) && (bed->expected || testbed_make_room_to_expect(bed));
    if (*has_room)
        ok = testbed_run(bed, &plain.list, NULL) && testbed_expect(bed) &&
             (!is_timed || time_plain(standing, &plain.list));
    program_free(&plain);
    return ok;
}

// In a chain of products, TF32's rounding would flip a few ReLU gates, and each moves a gradient by far more
// than any rounding. Such a chain's expected results are therefore made in FP32.
static bool make_expected_results(Standing *standing, OpSpan span, bool *has_room) {
    Backend *backend = standing->bed.backend;
    int products = 0;
    for (int i = 0; i < span.count; i++)
        products += span.ops[i].type->is_linear;
    bool ok = run_plain(standing, span, true, has_room);
    if (ok && *has_room && products > 1 && backend->precision == PRECISION_TF32) {
        backend->precision = PRECISION_FP32;
        ok = run_plain(standing, span, false, has_room);
        backend->precision = PRECISION_TF32;
    }
    return ok;
}

static Standing standing_of(const Verdicts *verdicts, const char *key) {
    json_t *earlier = json_object_get(json_object_get(verdicts->known, key), "dropped");
    return (Standing){.timed = json_object(),
                      .dropped = json_is_object(earlier) ? json_incref(earlier) : json_object(),
                      .choice = ""};
}

// It keeps the error of a contest that is not `ok`.
static bool conclude(Standing *standing, const char *key, Verdicts *verdicts, bool ok, bool held) {
    json_t *verdict = json_pack("{s:s*, s:I, s:o, s:o}", "choice", standing->choice, "nanoseconds",
                                (json_int_t)llround(1e9 * standing->seconds), "timed", standing->timed,
                                "dropped", standing->dropped);
    const Error cause = *error_last();
    testbed_close(&standing->bed);
    if (ok)
        return (held && !standing->may_change ? verdicts_add : verdicts_add_for_now)(verdicts, key, verdict);
    if (standing->choice)
        json_decref(verdict);
    else
        verdicts_add(verdicts, key, verdict);
    *error_last() = cause;
    return false;
}

bool contest_hold(const Contest *contest, Backend *backend, Graph *graph, Verdicts *verdicts) {
    Standing standing = standing_of(verdicts, contest->key);
    bool has_room = testbed_open(&standing.bed, backend, graph, contest->span);
    bool ok = !has_room || make_expected_results(&standing, contest->span, &has_room);
    for (int i = 0; ok && has_room && i < contest->candidate_count; i++)
        if (!json_object_get(standing.dropped, contest->candidates[i].name))
            ok = try_candidate(&standing, contest->span, &contest->candidates[i]);
    return conclude(&standing, contest->key, verdicts, ok, has_room);
}

bool contest_hold_for_branches(const char *key, Program *program, const Graph *graph, Verdicts *verdicts) {
    Standing standing = standing_of(verdicts, key);
    Backend *backend = program->backend;
    CallList in_order = {program->list.calls, program->list.count, .on_trial = true}, branched = in_order;
    branched.branched = true;
    uint64_t digest = 0;
    double seconds = 0;
    bool has_room = testbed_open_program(&standing.bed, program, graph), ok = true;
    if (has_room && !json_object_get(standing.dropped, BRANCHES_CANDIDATE)) {
        ok = testbed_run(&standing.bed, &in_order, &digest) && time_plain(&standing, &in_order);
        bool passed = ok && check_and_time(&standing.bed, &branched, &digest, &seconds);
        ok = ok && enter(&standing, BRANCHES_CANDIDATE, passed, seconds);
    }
    calls_forget(backend, &in_order);
    calls_forget(backend, &branched);
    return conclude(&standing, key, verdicts, ok, has_room);
}
