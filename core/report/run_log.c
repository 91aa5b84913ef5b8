#include "core/report/run_log.h"

#include <math.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/report/metrics_csv.h"
#include "core/report/run_files.h"
#include "core/report/run_page.h"
#include "core/report/tensorboard.h"

struct RunLog {
    Pool pool, best_pool;
    const FolderClaim *claim;
    json_t *metrics;
    MetricsCsv csv;
    TensorBoardLog tensorboard;
    RunPage page;
    double page_due;
    bool has_news;   // for the page, since the log was opened
    bool page_stale; // since it was last written
    bool complained;
};

static bool open_files(RunLog *log, const RunLogSetting *setting) {
    Pool *pool = &log->pool;
    log->page.folder = setting->folder;
    log->page.path = path_join(pool, setting->folder, RUN_PAGE);
    log->csv = (MetricsCsv){.pool = pool,
                            .path = path_join(pool, setting->folder, RUN_METRICS),
                            .columns = setting->columns,
                            .column_count = setting->column_count};
    if (!log->page.path || !log->csv.path || !history_begin(&log->page.history, pool, log->metrics))
        return false;
    return folder_claim_check(log->claim) &&
           metrics_csv_open(&log->csv, (int64_t)setting->kept.metrics_bytes, &log->page.history) &&
           folder_claim_check(log->claim) &&
           tensorboard_open(&log->tensorboard, setting->folder, (int64_t)setting->kept.tensorboard_bytes,
                            setting->step);
}

RunLog *run_log_open(const RunLogSetting *setting) {
    Pool pool = {0};
    RunLog *log = setting->metrics || fail("out of memory") ? POOL_NEW(&pool, RunLog, 1) : NULL;
    if (!log) {
        json_decref(setting->metrics);
        return NULL;
    }
    log->pool = pool;
    log->claim = setting->claim;
    log->metrics = setting->metrics;
    log->page.config_text = setting->config_text;
    if (!open_files(log, setting)) {
        run_log_close(log);
        return NULL;
    }
    Error earlier = *error_last();
    if (setting->kept.metrics_bytes > 0)
        run_page_recall(&log->page, &log->pool);
    *error_last() = earlier;
    return log;
}

// `done` may follow a failure whose message is still to be shown, so the thread's error is put back.
static void write_page(RunLog *log) {
    const double least_pause = 1, pause_per_second_spent = 200;
    Error earlier = *error_last();
    double began = clock_seconds();
    if (folder_claim_check(log->claim) && !run_page_write(&log->page) && !log->complained) {
        note("%s; the run does not depend on it", error_last()->message);
        log->complained = true;
    }
    double now = clock_seconds();
    log->page_due = now + fmax(least_pause, pause_per_second_spent * (now - began));
    log->page_stale = false;
    *error_last() = earlier;
}

static void write_page_if_due(RunLog *log) {
    if (log->page_stale && clock_seconds() >= log->page_due)
        write_page(log);
}

static bool keep_event(json_t **kept, const json_t *fields) {
    json_decref(*kept);
    *kept = json_deep_copy(fields);
    return *kept || fail("out of memory");
}

// A resume may find nothing left to do. So the earlier page, which has more to say, stays until there is
// news.
bool run_log_add(RunLog *log, const json_t *fields) {
    RunPage *page = &log->page;
    if (event_is(fields, "done")) {
        if (!keep_event(&page->done, fields))
            return false;
        if (log->has_news ||
            !run_page_had_ended(page, json_text_at(fields, "reason"), json_integer_at(fields, "step")))
            write_page(log);
        return true;
    }
    if (event_is(fields, "start")) {
        if (!keep_event(&page->start, fields))
            return false;
        log->has_news = log->page_stale = !page->earlier;
    } else if (is_measurement(fields)) {
        if (!metrics_csv_append(&log->csv, fields) || !tensorboard_append(&log->tensorboard, fields))
            return false;
        history_add(&page->history, fields);
        log->has_news = log->page_stale = true;
    }
    write_page_if_due(log);
    return true;
}

bool run_log_best(RunLog *log, const char *sections, int64_t step) {
    pool_free(&log->best_pool);
    log->page.best_sections = pool_text(&log->best_pool, sections);
    log->page.best_step = step;
    log->has_news = log->page_stale = true;
    return log->page.best_sections != NULL;
}

const History *run_log_history(const RunLog *log) {
    return &log->page.history;
}

bool run_log_had_ended(const RunLog *log, int64_t step) {
    return !log->has_news && run_page_had_ended(&log->page, "completed", step);
}

bool run_log_sync(RunLog *log, LogMarks *marks) {
    if (!metrics_csv_sync(&log->csv) || !tensorboard_sync(&log->tensorboard))
        return false;
    *marks = (LogMarks){(double)log->csv.bytes, (double)log->tensorboard.bytes};
    write_page_if_due(log);
    return true;
}

void run_log_close(RunLog *log) {
    if (!log)
        return;
    log->page.stopped = !log->page.done;
    if (log->page.stopped && log->has_news)
        write_page(log);
    json_decref(log->metrics);
    json_decref(log->page.start);
    json_decref(log->page.done);
    metrics_csv_close(&log->csv);
    tensorboard_close(&log->tensorboard);
    pool_free(&log->best_pool);
    Pool pool = log->pool; // which holds the log itself
    pool_free(&pool);
}
