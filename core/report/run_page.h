// report.html: the scores and mistakes of a run's best checkpoint, and its curves, time and config.
#pragma once

#include "core/base/pool.h"
#include "core/report/history.h"
#include "core/report/page.h"

typedef struct {
    const char *folder, *path, *config_text;
    json_t *start, *done; // the events; NULL until they come
    bool stopped;         // by a failure, without `done`
    History history;
    const char *best_sections; // markup; NULL until some come
    int64_t best_step;
    const char *earlier; // the page as a resume found it, or NULL
} RunPage;

// Reads the page that is there, for what no log holds. One that is missing or unreadable is passed over.
void run_page_recall(RunPage *page, Pool *pool);

// Whether the earlier page shows the run at this step, finished or stopped for this reason.
bool run_page_had_ended(const RunPage *page, const char *reason, int64_t step);

bool run_page_write(const RunPage *page);

// The parts that the page of a run with folds has too. The first names the page, and the last closes the
// sections.
bool run_page_begin(Page *file, const char *path, const char *folder, const json_t *start, PageHead head);
void run_page_write_scores(FILE *out, const json_t *metrics, const double *values, const char *caption);
bool run_page_end(Page *file, const char *config_text);
