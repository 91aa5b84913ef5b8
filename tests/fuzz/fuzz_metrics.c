// A run's metrics.csv, which is compared as `compare` does and then gone on with as a resume does.
#include "tests/fuzz/fuzz.h"

#include <string.h>

#include "cmd/compare/past_run.h"
#include "core/base/json.h"
#include "core/base/path.h"
#include "core/report/comparison_page.h"
#include "core/report/metrics_csv.h"
#include "core/report/run_files.h"
#include "core/report/run_page.h"

static const char config[] = "{data: {type: mnist}, model: [flatten, dense: 10], epochs: 2}",
                  metrics_text[] = "[{\"name\": \"loss\", \"title\": \"loss\", \"is_drawn\": true},"
                                   "{\"name\": \"accuracy\", \"is_drawn\": true, \"is_share\": true}]";

static void compare(Pool *pool, const char *folder, json_t *metrics) {
    PastRun run = {.place.path = folder};
    if (fuzz_accepted(past_run_read(pool, &(Command){"compare"}, &run))) {
        json_object_set(run.row.fields, "metrics", metrics);
        json_t *fields = json_pack("{s:[O], s:[], s:[]}", "runs", run.row.fields, "means", "differing");
        fuzz_require(comparison_page_write(path_join(pool, folder, "compare.html"), fields, &folder),
                     "a page");
        json_decref(fields);
    }
    json_decref(run.row.fields);
}

static void resume(Pool *pool, const char *folder, const json_t *metrics) {
    static const char *const columns[] = {"event", "step", "train_loss"};
    RunPage page = {folder, path_join(pool, folder, RUN_PAGE), config, .start = json_object()};
    MetricsCsv log = {pool, path_join(pool, folder, RUN_METRICS), columns, COUNT_OF(columns)};
    json_t *row = json_pack("{s:s, s:i, s:f}", "event", "progress", "step", 9, "train_loss", 0.5);
    fuzz_require(history_begin(&page.history, pool, metrics) &&
                     metrics_csv_open(&log, INT64_MAX, &page.history) && metrics_csv_append(&log, row) &&
                     run_page_write(&page),
                 "a log that can go on");
    metrics_csv_close(&log);
    json_decref(row);
    json_decref(page.start);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Pool pool = {0};
    json_t *metrics = json_parse(metrics_text, strlen(metrics_text), 0);
    fuzz_write(&pool, RUN_CONFIG, (Bytes){(const uint8_t *)config, strlen(config)});
    fuzz_write(&pool, RUN_METRICS, (Bytes){data, size});
    compare(&pool, fuzz_folder(), metrics);
    resume(&pool, fuzz_folder(), metrics);
    json_decref(metrics);
    pool_free(&pool);
    return 0;
}
