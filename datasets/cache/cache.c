#include "datasets/cache/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "core/base/environment.h"
#include "core/base/json.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"

enum { HASH_DIGITS = 16, ENTRY_NAME = 3 * HASH_DIGITS + 2 }; // PATH-OPTIONS-STATE

const char *data_folder(Pool *pool, const char *name) {
    const char *own = environment_value("TRAINER_DATA"), *caches = environment_value("XDG_CACHE_HOME"),
               *home = environment_value("HOME"), *path = NULL;
    if (own)
        path = pool_format(pool, "%s/%s", own, name);
    else if (caches)
        path = pool_format(pool, "%s/trainer/%s", caches, name);
    else if (home)
        path = pool_format(pool, "%s/.cache/trainer/%s", home, name);
    else
        refuse("there is no home folder to keep data in; set TRAINER_DATA");
    return path ? path_resolve(pool, NULL, path) : NULL;
}

uint64_t cache_state(const struct stat *status) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double tick = status->st_ctim.tv_nsec ? 0.011 : 2; // of the kernel's clock, or of an old file system's
    double age = (double)(now.tv_sec - status->st_ctim.tv_sec) +
                 1e-9 * (double)(now.tv_nsec - status->st_ctim.tv_nsec);
    if (age >= 0 && age < tick)
        usleep((useconds_t)(1e6 * (tick - age)));
    int64_t state[] = {status->st_size,        status->st_mtim.tv_sec,  status->st_mtim.tv_nsec,
                       status->st_ctim.tv_sec, status->st_ctim.tv_nsec, (int64_t)status->st_ino};
    return hash_of(state, sizeof state);
}

bool cache_state_of_file(CacheKey *key) {
    InputFile file = {0};
    struct stat status;
    bool ok = input_open(&file, key->path) && (fstat(file.descriptor, &status) == 0 ||
                                               fail("cannot read %s: %s", key->path, strerror(errno)));
    input_close(&file);
    key->state = ok ? cache_state(&status) : 0;
    key->is_file = true;
    key->bytes = ok ? status.st_size : 0;
    return ok;
}

const char *cache_original(Pool *pool, const char *path) {
    char real[PATH_MAX];
    const char *whole = realpath(path, real) ? real : path_resolve(pool, NULL, path);
    return whole ? path_without_last_slashes(pool, whole) : NULL;
}

typedef struct {
    Pool pool;
    const CacheKey *key;
    Preparer *prepare;
    const void *context;
    Problems *problems;
    const char *original, *name;
    const char *folder, *path; // NULL where there is no home for the cache
} Entry;

static bool name_entry(Entry *entry) {
    const CacheKey *key = entry->key;
    uint64_t how[] = {hash_of(key->kind, strlen(key->kind)), key->options};
    entry->original = cache_original(&entry->pool, key->path);
    const char *paired = key->paired_path ? cache_original(&entry->pool, key->paired_path) : entry->original;
    if (!entry->original || !paired)
        return false;
    if (key->is_transient)
        return true;
    // Each pair of originals has entries of its own, which the state of another pair does not outdate.
    uint64_t place = hash_of(entry->original, strlen(entry->original));
    if (strcmp(paired, entry->original) != 0)
        place += 3 * hash_of(paired, strlen(paired));
    entry->name = pool_format(&entry->pool, "%016" PRIx64 "-%016" PRIx64 "-%016" PRIx64, place,
                              hash_of(how, sizeof how), key->state);
    entry->folder = entry->name ? data_folder(&entry->pool, "prepared") : NULL;
    entry->path = entry->folder ? pool_format(&entry->pool, "%s/%s", entry->folder, entry->name) : NULL;
    return entry->path || error_last()->kind == ERROR_INPUT;
}

bool cache_is_entry(const char *name) {
    for (int i = 0; i < ENTRY_NAME; i++)
        if (!name[i] || !strchr(i % (HASH_DIGITS + 1) == HASH_DIGITS ? "-" : "0123456789abcdef", name[i]))
            return false;
    return !name[ENTRY_NAME] || strcmp(name + ENTRY_NAME, ".partial") == 0;
}

bool cache_has(const CacheKey *key) {
    Entry entry = {.key = key};
    bool found = name_entry(&entry) && entry.path && path_exists(entry.path);
    pool_free(&entry.pool);
    return found;
}

static bool check_unchanged(const CacheKey *key) {
    CacheKey now = *key;
    return !key->is_file ||
           (cache_state_of_file(&now) &&
            (now.state == key->state ||
             refuse("%s changed while it was being read; try again when it is whole", key->path)));
}

// The work of a preparer that a problem stopped early is not kept.
static bool write_entry(Entry *entry, Preparation *out) {
    const CacheKey *key = entry->key;
    hash_start(&out->content);
    hash_start(&out->stored);
    out->problems = (Problems){&entry->pool, .skips = true};
    out->notes = (Notes){.pool = &entry->pool};
    bool ok = entry->prepare(out, entry->context) && check_unchanged(key) &&
              (!out->problems.count || out->went_through || entry->problems->skips ||
               problems_add_all(entry->problems, &out->problems));
    json_t *description = json_pack(
        "{s:s, s:I, s:I, s:I, s:o, s:o, s:o?}", "kind", key->kind, "state", (json_int_t)key->state, "digest",
        (json_int_t)(hash_value(&out->content) | 1), "problem_count", (json_int_t)out->problems.count,
        "problems", json_from_names(out->problems.messages, out->problems.message_count), "notes",
        json_from_names(out->notes.texts, out->notes.count), "details", out->details);
    if (!ok)
        json_decref(description);
    const char *text = ok ? json_to_text(&entry->pool, description) : NULL;
    return text && preparation_seal(out, entry->original, text);
}

// Removes what was made from the original's earlier states. Given `earlier`, it opens and spares a folder's
// entry that was made the same way.
static void retire_earlier(Entry *entry, Prepared *earlier) {
    DIR *listing = opendir(entry->folder);
    for (const struct dirent *found = listing ? readdir(listing) : NULL; found; found = readdir(listing)) {
        const char *name = found->d_name;
        if (!cache_is_entry(name) || strncmp(name, entry->name, HASH_DIGITS) != 0 ||
            strcmp(name + ENTRY_NAME - HASH_DIGITS, entry->name + ENTRY_NAME - HASH_DIGITS) == 0)
            continue;
        const char *path = pool_format(&entry->pool, "%s/%s", entry->folder, name);
        bool serves = path && earlier && !earlier->description && !entry->key->is_file && !name[ENTRY_NAME] &&
                      strncmp(name, entry->name, ENTRY_NAME - HASH_DIGITS) == 0;
        if (!serves || !prepared_open(path, earlier))
            unlinkat(dirfd(listing), name, 0);
    }
    if (listing)
        closedir(listing);
}

bool cache_lock(const char *folder, const char *name, bool wait, int *descriptor) {
    char path[PATH_MAX + sizeof "/" FOLDER_LOCK];
    snprintf(path, sizeof path, "%s/" FOLDER_LOCK, folder);
    *descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*descriptor < 0)
        return fail("cannot write in %s: %s", folder, strerror(errno));
    // One byte of the file stands for each original, so different ones can be prepared at the same time.
    struct flock range = {F_WRLCK, SEEK_SET, (off_t)(hash_of(name, strnlen(name, HASH_DIGITS)) >> 33), 1};
    if (fcntl(*descriptor, F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES))
        return true; // a file system without locks should not stop the work
    if (wait && TEMP_FAILURE_RETRY(fcntl(*descriptor, F_OFD_SETLKW, &range)) == 0)
        return true;
    close(*descriptor);
    *descriptor = -1;
    return refuse("another trainer is preparing data in %s", folder);
}

// Without a folder to write in, a small entry is made in memory each time.
static bool make_in_memory(Entry *entry, Prepared *prepared) {
    enum { LARGEST = 32 << 20 };
    error_append("; set TRAINER_DATA to a folder that can be written");
    if (entry->key->bytes > LARGEST)
        return false;
    Preparation out = {.file = {"memory", .descriptor = memfd_create("prepared", MFD_CLOEXEC)}};
    if (out.file.descriptor < 0)
        return false;
    bool ok = write_entry(entry, &out);
    prepared->file = (InputFile){entry->key->path, out.file.descriptor, out.file.bytes};
    return ok && prepared_read(prepared);
}

// The earlier entry stays until the new one is whole, so that a failure or a kill does not lose its work.
static bool make_locked(Entry *entry, Prepared *prepared) {
    Prepared earlier = {0};
    retire_earlier(entry, &earlier);
    Preparation out = {.earlier = earlier.description ? &earlier : NULL};
    bool ok = atomic_open(&out.file, entry->path)
                  ? atomic_finish(&out.file, write_entry(entry, &out)) && prepared_open(entry->path, prepared)
                  : make_in_memory(entry, prepared);
    if (ok && out.earlier)
        retire_earlier(entry, NULL);
    prepared_close(&earlier);
    return ok;
}

static bool make_entry(Entry *entry, Prepared *prepared) {
    int lock = -1;
    if (!entry->path || !folder_create(entry->folder))
        return make_in_memory(entry, prepared);
    if (!cache_lock(entry->folder, entry->name, false, &lock)) {
        if (error_last()->kind == ERROR_SYSTEM)
            return make_in_memory(entry, prepared);
        note("waiting for another trainer that is preparing %s", entry->key->path);
        if (!cache_lock(entry->folder, entry->name, true, &lock))
            return false;
    }
    // Another process may have made it while we waited.
    bool ok = prepared_open(entry->path, prepared) || make_locked(entry, prepared);
    close(lock);
    return ok;
}

static bool replay_findings(Pool *pool, const json_t *description, Problems *problems) {
    const json_t *notes = json_object_get(description, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        note("%s", json_string_value(json_array_get(notes, i)));
    Problems found = {.count = json_integer_at(description, "problem_count")};
    found.messages = json_to_names(pool, json_object_get(description, "problems"), &found.message_count);
    if (found.messages && (!found.count || problems_add_all(problems, &found)))
        return true;
    if (found.messages && found.count > 1)
        error_append(". %s samples cannot be used; 'trainer check --data' names them",
                     format_count(found.count).text);
    return false;
}

bool cache_open(const CacheKey *key, Preparer *prepare, const void *context, Problems *problems,
                Prepared *prepared) {
    Entry entry = {.key = key, prepare, context, problems};
    *prepared = (Prepared){0};
    bool ok = name_entry(&entry) &&
              ((entry.path && prepared_open(entry.path, prepared)) || make_entry(&entry, prepared)) &&
              replay_findings(&entry.pool, prepared->description, problems);
    if (prepared->file.path)
        prepared->file.path = key->path;
    pool_free(&entry.pool);
    return ok;
}

bool cache_replace(InputFile *file, CacheKey key, Preparer *prepare, const void *context) {
    key.path = file->path;
    Prepared prepared = {0};
    bool ok = (key.is_transient || cache_state_of_file(&key)) &&
              cache_open(&key, prepare, context, NULL, &prepared);
    if (ok) {
        InputFile original = *file;
        *file = prepared.file;
        prepared.file = original;
    }
    prepared_close(&prepared);
    return ok;
}

typedef struct {
    Computation *compute;
    const void *context;
    void *result;
    int64_t bytes;
} Memo;

static bool write_memo(Preparation *out, const void *context) {
    const Memo *memo = context;
    return memo->compute(memo->context, memo->result) && preparation_append(out, memo->result, memo->bytes);
}

bool cache_recall(const Split *split, const char *kind, uint64_t options, Computation *compute,
                  const void *context, void *result, int64_t bytes) {
    enum { QUICKLY_READ = 32 << 20 };
    const Source *source = split->source;
    if (!source->digest || source->prepared_bytes < QUICKLY_READ)
        return compute(context, result);
    uint64_t parts[] = {source->digest, options, (uint64_t)bytes,
                        hash_of(split->members, split_bytes(split))};
    CacheKey key = {.kind = kind,
                    .path = source->name,
                    .options = hash_of(parts, sizeof parts),
                    .state = source->state,
                    .bytes = bytes,
                    .paired_path = schema_target(&source->schema, 0)->origin};
    Prepared prepared = {0};
    bool ok = cache_open(&key, write_memo, &(Memo){compute, context, result, bytes}, NULL, &prepared) &&
              input_read(&prepared.file, 0, result, bytes);
    prepared_close(&prepared);
    return ok;
}
