// The report.html of a run with folds: its scores out of fold, and a row and a link for each fold.
#pragma once

#include "core/base/pool.h"
#include "core/report/event.h"

typedef struct {
    const json_t *start;  // the event of any fold
    const json_t *ends;   // the `done` of each
    const json_t *done;   // the whole run's
    const char *sections; // markup on the pooled answers
    const char *config_text;
} FoldsPage;

bool folds_page_write(Pool *pool, const FoldsPage *page);
