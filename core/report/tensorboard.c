// A record is a 64-bit length, its checksum, a protobuf `Event`, and that one's checksum, all little-endian.
#include "core/report/tensorboard.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/path.h"
#include "core/base/protobuf.h"
#include "core/base/text.h"

enum { RECORD_HEAD = 12, RECORD_TAIL = 4, LONGEST_TAG = 96 };

// The numbers of the fields.
enum {
    EVENT_WALL_TIME = 1,
    EVENT_STEP = 2,
    EVENT_FILE_VERSION = 3,
    EVENT_SUMMARY = 5,
    EVENT_SESSION_LOG = 7
};
enum { SESSION_STATUS = 1, STATUS_START = 1 };
enum { SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_SIMPLE = 2 };

static const char background_prefix[] = "background/";

// CRC-32C, rotated and offset as the format asks.
static uint32_t masked_checksum(const void *data, size_t bytes) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < bytes; i++) {
        crc ^= ((const unsigned char *)data)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8;
}

static Message event_at(Pool *pool, int64_t step) {
    struct timespec now;
    Message event = {pool};
    clock_gettime(CLOCK_REALTIME, &now);
    message_double(&event, EVENT_WALL_TIME, (double)now.tv_sec + (double)now.tv_nsec * 1e-9);
    message_integer(&event, EVENT_STEP, step);
    return event;
}

static char *put_checked(char *to, const void *data, size_t bytes) {
    return mempcpy(mempcpy(to, data, bytes), &(uint32_t){masked_checksum(data, bytes)}, sizeof(uint32_t));
}

// It frees the event's pool.
static bool write_event(TensorBoardLog *log, const Message *event) {
    const int64_t bytes = RECORD_HEAD + event->size + RECORD_TAIL;
    char *record = event->broken ? NULL : POOL_NEW(event->pool, char, bytes);
    if (record)
        put_checked(put_checked(record, &event->size, sizeof event->size), event->bytes, (size_t)event->size);
    bool ok =
        record && file_write(log->descriptor, log->path, log->bytes - log->earlier_bytes, record, bytes);
    log->bytes += ok ? bytes : 0;
    pool_free(event->pool);
    return ok;
}

// A validation gives only its metrics, since an epoch that ends at the same step gives the rest.
bool tensorboard_append(TensorBoardLog *log, const json_t *fields) {
    const char *prefix = event_is(fields, "progress")         ? "progress/"
                         : json_flag_at(fields, "background") ? background_prefix
                                                              : "";
    const char *wanted = event_is(fields, "validation") ? "val_" : "", *key = NULL;
    const json_t *value = NULL;
    if (!*prefix && json_integer_at(fields, "step") == log->written_step && log->written_step)
        return true;
    Pool pool = {0};
    Message event = event_at(&pool, json_integer_at(fields, "step")), summary = {&pool};
    json_object_foreach((json_t *)fields, key, value) {
        char tag[LONGEST_TAG];
        Message scalar = {&pool};
        if (!json_is_number(value) || strcmp(key, "step") == 0 || !starts_with(key, wanted))
            continue;
        snprintf(tag, sizeof tag, "%s%s", prefix, key);
        message_text(&scalar, VALUE_TAG, tag);
        message_float(&scalar, VALUE_SIMPLE, (float)json_number_value(value));
        message_nest(&summary, SUMMARY_VALUE, &scalar);
    }
    message_nest(&event, EVENT_SUMMARY, &summary);
    return write_event(log, &event);
}

// Whether the event that starts with these bytes holds the scalars of an epoch or a full validation at
// `step`. It reads only what event_at and tensorboard_append write, in their order.
static bool ends_step(const unsigned char *event, size_t bytes, int64_t step) {
    enum { AFTER_WALL_TIME = 9, MORE = 0x80 };
    size_t at = AFTER_WALL_TIME + 1;
    uint64_t found = 0;
    for (int shift = 0; at < bytes && shift < 64; shift += 7) {
        found |= (uint64_t)(event[at] & ~MORE) << shift;
        if (!(event[at++] & MORE))
            break;
    }
    return found == (uint64_t)step && at < bytes && event[at] >> 3 == EVENT_SUMMARY &&
           !memmem(event, bytes, background_prefix, strlen(background_prefix));
}

// Whether the open file is whole records to its end. TensorBoard reads no further than a broken one.
static bool scan_records(TensorBoardLog *log, int64_t kept_bytes, int64_t step) {
    struct {
        uint64_t length;
        uint32_t checksum;
        unsigned char event[64];
    } head;
    const int64_t size = log->bytes - log->earlier_bytes;
    int64_t end = 0;
    while (size - end >= RECORD_HEAD + RECORD_TAIL &&
           pread(log->descriptor, &head, sizeof head, end) >= RECORD_HEAD &&
           head.checksum == masked_checksum(&head.length, sizeof head.length) &&
           head.length <= (uint64_t)(size - end - RECORD_HEAD - RECORD_TAIL)) {
        if (log->earlier_bytes + end >= kept_bytes &&
            ends_step(head.event, (size_t)min64((int64_t)head.length, sizeof head.event), step))
            log->written_step = step;
        end += (int64_t)head.length + RECORD_HEAD + RECORD_TAIL;
    }
    return end == size;
}

// TensorBoard reads a folder's files in the order of their names.
static bool name_file(char path[PATH_MAX], const char *folder, int number) {
    return snprintf(path, PATH_MAX, "%s/events.out.tfevents.trainer%s", folder,
                    number ? format_short(".%06d", number).text : "") < PATH_MAX ||
           refuse("the path %.200s... is too long", folder);
}

static bool open_last_file(TensorBoardLog *log, const char *folder, int64_t kept_bytes, int64_t step) {
    for (int number = 0;; number++) {
        char next[PATH_MAX];
        if (!name_file(log->path, folder, number) || !name_file(next, folder, number + 1))
            return false;
        log->descriptor = open(log->path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (log->descriptor < 0)
            return fail("cannot write %s: %s", log->path, strerror(errno));
        log->earlier_bytes = log->bytes;
        log->bytes += max64(0, lseek(log->descriptor, 0, SEEK_END));
        log->is_open = scan_records(log, kept_bytes, step) && !path_exists(next);
        if (log->is_open)
            return true;
        close(log->descriptor);
    }
}

static bool write_version(TensorBoardLog *log) {
    static const char version[] = "brain.Event:2"; // without it, a step that goes back erases later points
    Message event = event_at(&(Pool){0}, 0);
    message_text(&event, EVENT_FILE_VERSION, version);
    return write_event(log, &event);
}

// Makes TensorBoard drop its points from that step on.
static bool write_start(TensorBoardLog *log, int64_t step) {
    Pool pool = {0};
    Message event = event_at(&pool, step), session = {.pool = &pool};
    message_integer(&session, SESSION_STATUS, STATUS_START);
    message_nest(&event, EVENT_SESSION_LOG, &session);
    return write_event(log, &event);
}

bool tensorboard_open(TensorBoardLog *log, const char *folder, int64_t kept_bytes, int64_t step) {
    *log = (TensorBoardLog){0};
    bool ok = open_last_file(log, folder, kept_bytes, step);
    // One of TensorBoard's readers takes the first start that it sees for the run's own, and drops nothing.
    const int starts = log->bytes > kept_bytes ? 2 : 0;
    ok = ok && (log->bytes > log->earlier_bytes || write_version(log));
    for (int i = 0; ok && i < starts; i++)
        ok = write_start(log, step + 1);
    return ok;
}

bool tensorboard_sync(const TensorBoardLog *log) {
    return fdatasync(log->descriptor) == 0 || fail("cannot write %s: %s", log->path, strerror(errno));
}

void tensorboard_close(TensorBoardLog *log) {
    if (log->is_open)
        close(log->descriptor);
    *log = (TensorBoardLog){0};
}
