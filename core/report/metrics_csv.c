#include "core/report/metrics_csv.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "core/base/file.h"

static const char *const classification_columns[] = {
    "event",      "epoch",           "step",     "seconds",      "lr",
    "train_loss", "train_accuracy",  "val_loss", "val_accuracy", "samples_per_s",
    "data_wait",  "gpu_utilization", NULL};
static const char *const regression_columns[] = {
    "event",      "epoch",         "step",      "seconds",         "lr",
    "train_loss", "train_rmse",    "train_mae", "val_loss",        "val_rmse",
    "val_mae",    "samples_per_s", "data_wait", "gpu_utilization", NULL};

// Without `fields`, the header. No cell holds a user's text, so none needs quoting.
bool metrics_csv_append(MetricsCsv *log, const json_t *fields) {
    char row[1024];
    size_t used = 0;
    for (const char *const *column = log->columns; *column; column++) {
        const json_t *value = json_object_get(fields, *column);
        if (json_is_number(value))
            used += (size_t)snprintf(row + used, sizeof row - used, json_is_real(value) ? "%.10g" : "%.0f",
                                     json_number_value(value));
        else
            used += (size_t)snprintf(row + used, sizeof row - used, "%s",
                                     fields ? field_text(fields, *column) : *column);
        row[used++] = column[1] ? ',' : '\n';
    }
    log->bytes += (int64_t)used;
    return file_write(log->descriptor, log->path, log->bytes - (int64_t)used, row, (int64_t)used);
}

bool metrics_csv_open(MetricsCsv *log, const char *path, bool classifies, int64_t kept_bytes) {
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return fail("cannot write %s: %s", path, strerror(errno));
    *log = (MetricsCsv){path, classifies ? classification_columns : regression_columns, descriptor,
                        clamp64(lseek(descriptor, 0, SEEK_END), 0, kept_bytes)};
    // A file that was edited since is kept up to its last whole row.
    for (char last = 0; log->bytes > 0 && pread(descriptor, &last, 1, log->bytes - 1) == 1 && last != '\n';)
        log->bytes--;
    if (lseek(descriptor, 0, SEEK_END) != log->bytes && ftruncate(descriptor, log->bytes) != 0)
        return fail("cannot write %s: %s", path, strerror(errno));
    return log->bytes > 0 || metrics_csv_append(log, NULL);
}

bool metrics_csv_sync(const MetricsCsv *log) {
    return fdatasync(log->descriptor) == 0 || fail("cannot write %s: %s", log->path, strerror(errno));
}

void metrics_csv_close(MetricsCsv *log) {
    if (log->path)
        close(log->descriptor);
    *log = (MetricsCsv){0};
}
