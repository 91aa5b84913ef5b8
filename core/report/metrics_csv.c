#include "core/report/metrics_csv.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/base/encoding.h"
#include "core/base/file.h"

enum { LONGEST_CELL = 64, MOST_COLUMNS = 400, LONGEST_ROW = MOST_COLUMNS * LONGEST_CELL };

// Without `fields`, the header. An output's name is the only text from a user, and needs no quoting.
bool metrics_csv_append(MetricsCsv *log, const json_t *fields) {
    char row[LONGEST_ROW];
    size_t used = 0;
    assert(log->column_count <= MOST_COLUMNS);
    for (int i = 0; i < log->column_count; i++) {
        const json_t *value = json_object_get(fields, log->columns[i]);
        if (json_is_number(value))
            snprintf(row + used, LONGEST_CELL, json_is_real(value) ? "%.10g" : "%.0f",
                     json_number_value(value));
        else if (json_is_boolean(value))
            snprintf(row + used, LONGEST_CELL, "%d", json_is_true(value));
        else
            snprintf(row + used, LONGEST_CELL, "%s",
                     fields ? json_text_at(fields, log->columns[i]) : log->columns[i]);
        used += strlen(row + used);
        row[used++] = i + 1 < log->column_count ? ',' : '\n';
    }
    if (!file_write(log->descriptor, log->path, log->bytes, row, (int64_t)used))
        return false;
    log->bytes += (int64_t)used;
    return true;
}

// A row that someone's edit has made unreadable is only missing from the curves.
static bool replay_row(const MetricsCsv *log, char *row, Sink *sink) {
    Event event = event_new(strsep(&row, ","));
    for (int i = 1; row && i < log->column_count; i++) {
        const char *column = log->columns[i];
        double number = 0;
        if (!parse_number(strsep(&row, ",\r\n"), &number))
            continue;
        if (strcmp(column, "best") == 0 || strcmp(column, "background") == 0)
            event_flag(&event, column, number != 0);
        else
            event_real(&event, column, number);
    }
    if (is_measurement(event.fields) && json_real_at(event.fields, "step") >= 0)
        sink->show(sink, event.fields);
    json_decref(event.fields);
    return !event.broken || fail("out of memory");
}

// A spreadsheet may have saved it, with a byte-order mark or in another encoding.
static bool adopt_header(MetricsCsv *log, char *header) {
    header += starts_with(header, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
    if (!starts_with(header, "event,"))
        return true;
    header[strcspn(header, "\r\n")] = 0;
    char *rest = name_to_utf8(log->pool, header);
    const char **columns = POOL_NEW(log->pool, const char *, MOST_COLUMNS);
    if (!rest || !columns)
        return false;
    log->columns = columns;
    for (log->column_count = 0; rest && log->column_count < MOST_COLUMNS;)
        columns[log->column_count++] = strsep(&rest, ",");
    return true;
}

static bool replay(MetricsCsv *log, Sink *sink) {
    FILE *stream = fopen(log->path, "re");
    if (!stream)
        return fail("cannot read %s: %s", log->path, strerror(errno));
    char row[LONGEST_ROW + 1];
    bool ok = !fgets(row, sizeof row, stream) || adopt_header(log, row);
    while (ok && fgets(row, sizeof row, stream))
        ok = replay_row(log, row, sink);
    fclose(stream);
    return ok;
}

bool metrics_csv_replay(const char *path, Sink *sink) {
    Pool pool = {0};
    const bool ok = replay(&(MetricsCsv){.pool = &pool, .path = path}, sink);
    pool_free(&pool);
    return ok;
}

typedef struct {
    Sink sink;
    History *history;
} HistorySink;

static void add_to_history(Sink *sink, const json_t *fields) {
    history_add(((HistorySink *)sink)->history, fields);
}

bool metrics_csv_open(MetricsCsv *log, int64_t kept_bytes, History *history) {
    const int descriptor = log->descriptor = open(log->path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return fail("cannot write %s: %s", log->path, strerror(errno));
    log->is_open = true;
    log->bytes = clamp64(lseek(descriptor, 0, SEEK_END), 0, kept_bytes);
    // A file that was edited since is kept up to its last whole row.
    for (char last = 0; log->bytes > 0 && pread(descriptor, &last, 1, log->bytes - 1) == 1 && last != '\n';)
        log->bytes--;
    if (lseek(descriptor, 0, SEEK_END) != log->bytes && ftruncate(descriptor, log->bytes) != 0)
        return fail("cannot write %s: %s", log->path, strerror(errno));
    HistorySink kept = {.sink.show = add_to_history, .history = history};
    return log->bytes > 0 ? replay(log, &kept.sink) : metrics_csv_append(log, NULL);
}

bool metrics_csv_sync(const MetricsCsv *log) {
    return fdatasync(log->descriptor) == 0 || fail("cannot write %s: %s", log->path, strerror(errno));
}

void metrics_csv_close(MetricsCsv *log) {
    if (log->is_open)
        close(log->descriptor);
    *log = (MetricsCsv){0};
}
