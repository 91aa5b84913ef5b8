// A record is a 64-bit length, its checksum, a protobuf `Event`, and that one's checksum, all little-endian.
#include "core/report/tensorboard.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/protobuf.h"
#include "core/base/text.h"

enum { RECORD_HEAD = 12, RECORD_TAIL = 4, LONGEST_TAG = 96 };

// The numbers of the fields.
enum { EVENT_WALL_TIME = 1, EVENT_STEP = 2, EVENT_FILE_VERSION = 3, EVENT_SUMMARY = 5 };
enum { SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_SIMPLE = 2 };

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
    bool ok = record && file_write(log->descriptor, log->path, log->bytes, record, bytes);
    log->bytes += ok ? bytes : 0;
    pool_free(event->pool);
    return ok;
}

// A validation gives only its metrics, since an epoch that ends at the same step gives the rest.
bool tensorboard_append(TensorBoardLog *log, const json_t *fields) {
    const char *prefix = event_is(fields, "progress")                          ? "progress/"
                         : json_is_true(json_object_get(fields, "background")) ? "background/"
                                                                               : "";
    const char *wanted = event_is(fields, "validation") ? "val_" : "", *key = NULL;
    const json_t *value = NULL;
    Pool pool = {0};
    Message event = event_at(&pool, field_integer(fields, "step")), summary = {&pool};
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

// TensorBoard stops at the first broken record, so one must not be left before the new ones.
static int64_t end_of_whole_records(int descriptor, int64_t limit) {
    struct {
        uint64_t length;
        uint32_t checksum;
    } head;
    int64_t end = 0;
    while (pread(descriptor, &head, RECORD_HEAD, end) == RECORD_HEAD &&
           head.checksum == masked_checksum(&head.length, sizeof head.length) &&
           head.length < (uint64_t)limit && (int64_t)head.length + RECORD_HEAD + RECORD_TAIL <= limit - end)
        end += (int64_t)head.length + RECORD_HEAD + RECORD_TAIL;
    return end;
}

bool tensorboard_open(TensorBoardLog *log, const char *path, int64_t kept_bytes) {
    static const char version[] = "brain.Event:2"; // without it, a step that goes back erases later points
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return fail("cannot write %s: %s", path, strerror(errno));
    int64_t size = lseek(descriptor, 0, SEEK_END);
    *log = (TensorBoardLog){path, descriptor, end_of_whole_records(descriptor, clamp64(size, 0, kept_bytes))};
    if (size != log->bytes && ftruncate(descriptor, log->bytes) != 0)
        return fail("cannot write %s: %s", path, strerror(errno));
    if (log->bytes > 0)
        return true;
    Message event = event_at(&(Pool){0}, 0);
    message_text(&event, EVENT_FILE_VERSION, version);
    return write_event(log, &event);
}

bool tensorboard_sync(const TensorBoardLog *log) {
    return fdatasync(log->descriptor) == 0 || fail("cannot write %s: %s", log->path, strerror(errno));
}

void tensorboard_close(TensorBoardLog *log) {
    if (log->path)
        close(log->descriptor);
    *log = (TensorBoardLog){0};
}
