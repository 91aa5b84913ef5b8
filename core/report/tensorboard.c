// A record is a 64-bit length, its checksum, a protobuf `Event`, and that one's checksum, all little-endian.
#include "core/report/tensorboard.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/text.h"

enum { RECORD_HEAD = 12, RECORD_TAIL = 4, LONGEST_TAG = 64, MOST_SCALARS = 40 };

// A protobuf field begins with its number times 8, plus its wire type.
enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
enum {
    EVENT_WALL_TIME = 1 * 8 + FIXED64,
    EVENT_STEP = 2 * 8 + VARINT,
    EVENT_FILE_VERSION = 3 * 8 + DELIMITED,
    EVENT_SUMMARY = 5 * 8 + DELIMITED,
    SUMMARY_VALUE = 1 * 8 + DELIMITED,
    VALUE_TAG = 1 * 8 + DELIMITED,
    VALUE_SIMPLE = 2 * 8 + FIXED32,
};

// The limits on tags and scalars keep every record within this.
typedef struct {
    size_t used;
    unsigned char data[(MOST_SCALARS + 1) * (LONGEST_TAG + 16)];
} Bytes;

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

static void put(Bytes *to, const void *data, size_t bytes) {
    memcpy(to->data + to->used, data, bytes);
    to->used += bytes;
}

static void put_varint(Bytes *to, uint64_t value) {
    for (; value > 0x7f; value >>= 7)
        to->data[to->used++] = (unsigned char)(value | 0x80);
    to->data[to->used++] = (unsigned char)value;
}

static void put_delimited(Bytes *to, int field, const void *data, size_t bytes) {
    put_varint(to, (uint64_t)field);
    put_varint(to, bytes);
    put(to, data, bytes);
}

static void put_checked(Bytes *to, const void *data, size_t bytes) {
    put(to, data, bytes);
    put(to, &(uint32_t){masked_checksum(data, bytes)}, sizeof(uint32_t));
}

static void put_scalar(Bytes *summary, const char *tag, float number) {
    Bytes value;
    value.used = 0;
    put_delimited(&value, VALUE_TAG, tag, strlen(tag));
    put_varint(&value, VALUE_SIMPLE);
    put(&value, &number, sizeof number);
    put_delimited(summary, SUMMARY_VALUE, value.data, value.used);
}

static bool write_event(TensorBoardLog *log, int64_t step, int field, const void *data, size_t bytes) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    Bytes event = {0}, record = {0};
    put_varint(&event, EVENT_WALL_TIME);
    put(&event, &(double){(double)now.tv_sec + (double)now.tv_nsec * 1e-9}, sizeof(double));
    put_varint(&event, EVENT_STEP);
    put_varint(&event, (uint64_t)step);
    put_delimited(&event, field, data, bytes);
    put_checked(&record, &(uint64_t){event.used}, sizeof(uint64_t));
    put_checked(&record, event.data, event.used);
    if (!file_write(log->descriptor, log->path, log->bytes, record.data, (int64_t)record.used))
        return false;
    log->bytes += (int64_t)record.used;
    return true;
}

// A validation gives only its metrics, since an epoch that ends at the same step gives the rest.
bool tensorboard_append(TensorBoardLog *log, const json_t *fields) {
    const char *prefix = event_is(fields, "progress")                          ? "progress/"
                         : json_is_true(json_object_get(fields, "background")) ? "background/"
                                                                               : "";
    const char *wanted = event_is(fields, "validation") ? "val_" : "", *key = NULL;
    const json_t *value = NULL;
    Bytes summary = {0};
    int count = 0;
    json_object_foreach((json_t *)fields, key, value) {
        char tag[LONGEST_TAG];
        if (!json_is_number(value) || strcmp(key, "step") == 0 || !starts_with(key, wanted))
            continue;
        snprintf(tag, sizeof tag, "%s%s", prefix, key);
        if (count++ < MOST_SCALARS)
            put_scalar(&summary, tag, (float)json_number_value(value));
    }
    return write_event(log, field_integer(fields, "step"), EVENT_SUMMARY, summary.data, summary.used);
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
    return log->bytes > 0 || write_event(log, 0, EVENT_FILE_VERSION, version, strlen(version));
}

bool tensorboard_sync(const TensorBoardLog *log) {
    return fdatasync(log->descriptor) == 0 || fail("cannot write %s: %s", log->path, strerror(errno));
}

void tensorboard_close(TensorBoardLog *log) {
    if (log->path)
        close(log->descriptor);
    *log = (TensorBoardLog){0};
}
