// report.html: a run's summary, curves, confusion matrix, time and config.
#pragma once

#include "core/base/pool.h"
#include "core/report/confusion.h"
#include "core/report/history.h"

typedef struct {
    const char *path, *config_text;
    json_t *start, *done; // the events; NULL until they come
    bool stopped;         // by a failure, without `done`
    History history;
    Confusion confusion; // with no classes until one comes
    const char *earlier; // the page as a resume found it, or NULL
} RunPage;

// Reads the page that is there, for what no log holds. One that is missing or unreadable is passed over.
void run_page_recall(RunPage *page, Pool *pool);

// Whether the earlier page shows the run at the step of `done`, finished or stopped for the same reason.
bool run_page_had_ended(const RunPage *page);

bool run_page_write(const RunPage *page);
