#include "datasets/cache/prepared.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "core/base/json.h"

typedef struct {
    int64_t data_bytes;
    int64_t sealed; // the file's time of change, for as long as nothing else writes to it
    uint64_t data_sum, text_sum;
} Trailer;

// Starting to write early keeps the final sync, and the pages that wait for it, small.
bool preparation_append_aside(Preparation *preparation, const void *data, int64_t bytes) {
    const int64_t stretch = 16 << 20;
    AtomicFile *file = &preparation->file;
    int64_t begin = file->bytes / stretch * stretch, end = (file->bytes + bytes) / stretch * stretch;
    hash_add(&preparation->stored, data, (size_t)bytes);
    if (!atomic_append(file, data, bytes)) {
        error_append("; 'trainer cache clear' frees space there, and TRAINER_DATA names another folder");
        return false;
    }
    if (end > begin)
        sync_file_range(file->descriptor, begin, end - begin, SYNC_FILE_RANGE_WRITE);
    return true;
}

bool preparation_append(Preparation *preparation, const void *data, int64_t bytes) {
    hash_add(&preparation->content, data, (size_t)bytes);
    return preparation_append_aside(preparation, data, bytes);
}

// The time lies in the past, so that any write changes it, and is even, so that any file system can hold it.
bool preparation_seal(Preparation *preparation, const char *original, const char *description) {
    Trailer trailer = {preparation->file.bytes, time(NULL) / 2 * 2 - 2, hash_value(&preparation->stored)};
    hash_start(&preparation->stored);
    if (!preparation_append_aside(preparation, original, (int64_t)strlen(original) + 1) ||
        !preparation_append_aside(preparation, description, (int64_t)strlen(description)))
        return false;
    trailer.text_sum = hash_value(&preparation->stored);
    if (!preparation_append_aside(preparation, &trailer, sizeof trailer))
        return false;
    futimens(preparation->file.descriptor, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {trailer.sealed}});
    return true;
}

static bool damaged(const InputFile *file) {
    return refuse("%s is damaged", file->path);
}

// A large entry is read through only when something has touched it, so that a second run starts at once.
static bool data_is_whole(const InputFile *file, const Trailer *trailer) {
    enum { ALWAYS_READ = 32 << 20 };
    struct stat status;
    if (trailer->data_bytes > ALWAYS_READ && fstat(file->descriptor, &status) == 0 &&
        status.st_mtim.tv_sec == trailer->sealed)
        return true;
    char buffer[64 << 10];
    Hash sum;
    hash_start(&sum);
    for (int64_t done = 0; done < trailer->data_bytes; done += sizeof buffer) {
        int64_t bytes = min64(sizeof buffer, trailer->data_bytes - done);
        if (!input_read(file, done, buffer, bytes))
            return false;
        hash_add(&sum, buffer, (size_t)bytes);
    }
    return hash_value(&sum) == trailer->data_sum || damaged(file);
}

static json_t *read_description(const InputFile *file, const Trailer *trailer, int64_t bytes) {
    Pool pool = {0};
    char *text = POOL_NEW(&pool, char, bytes + 1);
    bool whole = text && input_read(file, trailer->data_bytes, text, bytes) &&
                 ((hash_of(text, (size_t)bytes) == trailer->text_sum && (int64_t)strlen(text) < bytes) ||
                  damaged(file));
    const char *rest = whole ? text + strlen(text) + 1 : NULL;
    json_t *description = rest ? json_parse(rest, strlen(rest), 0) : NULL;
    if (description && json_object_set_new(description, "original", json_string_nocheck(text)) != 0) {
        fail("out of memory");
        json_decref(description);
        description = NULL;
    }
    pool_free(&pool);
    return description;
}

bool prepared_read(Prepared *prepared) {
    InputFile *file = &prepared->file;
    Trailer trailer;
    int64_t end = file->bytes - (int64_t)sizeof trailer;
    if (end < 0 || !input_read(file, end, &trailer, sizeof trailer) || trailer.data_bytes < 0 ||
        trailer.data_bytes >= end || end - trailer.data_bytes > INT32_MAX)
        return damaged(file);
    file->bytes = trailer.data_bytes;
    prepared->description = read_description(file, &trailer, end - trailer.data_bytes);
    prepared->details = json_object_get(prepared->description, "details");
    prepared->original = json_string_value(json_object_get(prepared->description, "original"));
    prepared->digest = (uint64_t)json_integer_at(prepared->description, "digest");
    prepared->state = (uint64_t)json_integer_at(prepared->description, "state");
    return prepared->description && data_is_whole(file, &trailer);
}

bool prepared_open(const char *path, Prepared *prepared) {
    *prepared = (Prepared){0};
    if (input_open(&prepared->file, path) && prepared_read(prepared))
        return true;
    prepared_close(prepared);
    return false;
}

void prepared_close(Prepared *prepared) {
    input_close(&prepared->file);
    json_decref(prepared->description);
    *prepared = (Prepared){0};
}
