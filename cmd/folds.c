#include "cmd/folds.h"

#include <string.h>

#include "cmd/judge/verdict.h"
#include "cmd/messages.h"
#include "core/base/clock.h"
#include "core/base/notice.h"
#include "core/base/text_buffer.h"
#include "core/config/yaml.h"
#include "core/report/folds_page.h"
#include "core/train/run_events.h"
#include "datasets/cache/scratch.h"

// It is the sink of each fold's run.
typedef struct {
    Sink sink;
    Sink *display;
    Run *whole;
    const char *config_text;
    int fold;      // from 0
    json_t *start; // of the latest fold
    json_t *ends;  // the `done` of each so far
    double started;
} Folds;

static void pass_on(Sink *sink, const json_t *fields) {
    Folds *folds = (Folds *)sink;
    json_t *own = json_with_key(json_copy((json_t *)fields), "fold", json_integer(folds->fold + 1));
    if (own && event_is(own, "start")) {
        json_decref(folds->start);
        folds->start = json_incref(own);
    }
    sink->broken |= !own || (event_is(own, "done") && json_array_append(folds->ends, own) != 0);
    if (own)
        folds->display->show(folds->display, own);
    sink->broken |= folds->display->broken;
    json_decref(own);
}

static void pass_tick_on(Sink *sink, const Tick *tick) {
    Sink *display = ((Folds *)sink)->display;
    display->tick(display, tick);
}

static Node *config_of_fold(const Folds *folds, Pool *pool) {
    const Document document = {pool, folds->whole->job.config->document->name};
    Node *config = yaml_read(document, folds->config_text, strlen(folds->config_text)),
         *section = node_get(config, "folds");
    const char *number = pool_format(pool, "%d", folds->fold + 1);
    return section && number && node_set(section, "only", node_scalar(section, number)) ? config : NULL;
}

// A time counts over all the folds.
static Span time_left(const Folds *folds) {
    Span limit = folds->whole->job.stop_after;
    if (limit.unit == SPAN_SECONDS)
        limit.amount = fmax(limit.amount - (clock_seconds() - folds->started), 0);
    return limit;
}

// The whole run's folder is made only once the first fold has been accepted.
static bool begin_folder(const Folds *folds, Run *run) {
    Run *whole = folds->whole;
    if (!run_folder_begin(&whole->folder, whole->job.config, folds->config_text))
        return false;
    if (!run->out && !(run->out = fold_folder(run->invocation->pool, whole->folder.path, 0)))
        return false;
    return run->uses_folder ||
           run_folder_find(&run->folder, run->job.config, run->out, false, &run->start.checkpoint);
}

static bool train_fold(Folds *folds, Run *run) {
    const Run *whole = folds->whole;
    Invocation *invocation = whole->invocation;
    Ranks *ranks = &invocation->ranks;
    const char *folder = whole->folder.path;
    *run = (Run){.invocation = invocation,
                 .out = folder ? fold_folder(invocation->pool, folder, folds->fold) : NULL,
                 .uses_folder = folder != NULL,
                 .resumes_if_possible = whole->resumes_if_possible,
                 .keeps_batch_whole = whole->keeps_batch_whole,
                 .job.stop_after = whole->job.stop_after};
    if (!run_read_config(run, !folder || run->out ? config_of_fold(folds, invocation->pool) : NULL) ||
        !run_prepare(run))
        return false;
    run->job.stop_after = time_left(folds);
    return ranks_agree(ranks, folds->fold > 0 || !ranks_leads(ranks) || begin_folder(folds, run)) &&
           run_train(run, &folds->sink);
}

static double sum_of(const json_t *ends, const char *key) {
    double sum = 0;
    for (size_t i = 0; i < json_array_size(ends); i++)
        sum += json_real_at(json_array_get(ends, i), key);
    return sum;
}

static Event done_of_all(const Folds *folds, const char *reason) {
    Event event = event_new("done");
    event_integer(&event, "step", (int64_t)sum_of(folds->ends, "step"));
    event_real(&event, "seconds", sum_of(folds->ends, "seconds"));
    event_text(&event, "reason", reason);
    event_text(&event, "out", folds->whole->folder.path);
    event_integer(&event, "folds", folds->whole->job.settings.folds.count);
    return event;
}

static bool write_page(const Folds *folds, const Verdict *verdict, const json_t *done) {
    Pool pool = {0};
    TextBuffer buffer;
    bool ok = text_buffer_open(&buffer, &pool);
    if (ok) {
        ok = verdict_write(buffer.stream, verdict, "out of fold");
        const FoldsPage page = {.start = folds->start,
                                .ends = folds->ends,
                                .done = done,
                                .sections = text_buffer_close(&buffer),
                                .config_text = folds->config_text};
        ok = ok && page.sections && folds_page_write(&pool, &page);
    }
    pool_free(&pool);
    return ok;
}

// `last` is the run of the last fold, which lends its data and its device.
static bool conclude(const Folds *folds, Run *last) {
    Verdict verdict;
    bool ok = verdict_reach(&verdict, &last->job, folds->whole->folder.path, last->training.signal);
    if (ok) {
        const Scores *scores = &verdict.engine.network.scores;
        Event done = done_of_all(folds, "completed"), pooled = event_part();
        event_add_scores(&pooled, "", scores, FROM_VALIDATION, &verdict.totals);
        event_add_advice(&done, scores_advise(last->invocation->pool, scores, pooled.fields, ""));
        event_value(&done, "out_of_fold", event_adopt(&done, pooled));
        if (!done.broken && !write_page(folds, &verdict, done.fields))
            note("%s; the run does not depend on it", error_last()->message);
        ok = event_send(done, folds->display);
    } else {
        error_prepend("the folds are trained, but they could not be scored: ");
    }
    verdict_close(&verdict);
    return ok;
}

static bool find_folder(Run *whole) {
    const DataPlace *data = &whole->job.data_settings.train;
    if (data->path && is_pipe(data->path))
        return refuse("%s is a pipe, which each fold cannot read again; save it to a file", data->path);
    return run_folder_find(&whole->folder, whole->job.config, whole->out, whole->resumes_if_possible,
                           &whole->start.checkpoint);
}

bool folds_train(Run *whole, Sink *display) {
    Invocation *invocation = whole->invocation;
    Ranks *ranks = &invocation->ranks;
    const int count = whole->job.settings.folds.count;
    Folds folds = {.sink = {pass_on, display->tick ? pass_tick_on : NULL, display->stream},
                   .display = display,
                   .whole = whole,
                   .config_text = yaml_write(whole->job.config),
                   .ends = json_array(),
                   .started = clock_seconds()};
    invocation->override_count = 0; // the config has them now
    messages_skip_repeats();
    bool ok = ranks_agree(ranks, folds.config_text && (folds.ends || fail("out of memory")) &&
                                     (!ranks_leads(ranks) || find_folder(whole))) &&
              folds.config_text,
         goes_on = true;
    for (; ok && goes_on && folds.fold < count; folds.fold++) {
        Run run;
        ok = train_fold(&folds, &run);
        goes_on = ok && stop_is_end(run.outcome.reason);
        if (ok && ranks_leads(ranks) && !goes_on)
            ok = event_send(done_of_all(&folds, stop_names[run.outcome.reason]), display);
        else if (ok && ranks_leads(ranks) && folds.fold == count - 1)
            ok = conclude(&folds, &run);
        run_close(&run, ok);
    }
    json_decref(folds.start);
    json_decref(folds.ends);
    return ok;
}
