// What trials have shown on one platform, and the file that keeps it from run to run.
//
// A verdict is about some ops with their shapes, which its key is a hash of:
//
//     {"choice": "cuBLASLt 1", "nanoseconds": 8100, "timed": {"plain": 9400, "cuBLASLt 1": 8100},
//      "dropped": {"cuBLASLt 2": "it fails to plan: ..."}}
//
// An empty choice is the plain kernels. One without a choice is from a trial that was cut short.
#pragma once

#include "core/base/json.h"

// A zeroed one is closed.
typedef struct {
    const char *platform;
    json_t *known;  // by key
    json_t *pinned; // the same, from a checkpoint or from rank 0; these come first, and are never cached
    json_t *used;   // the verdicts that programs were made from

    Pool pool;
    const char *cache; // NULL where the file cannot be written
    int lock;
    bool has_news;
} Verdicts;

// Reads the platform's file in `folder`, and keeps other processes from it until `verdicts_save`. They would
// disturb the timings, and might come to other choices. A folder that cannot be used only costs a note.
bool verdicts_open(Verdicts *verdicts, const char *platform, const char *folder);
void verdicts_save(Verdicts *verdicts);
void verdicts_close(Verdicts *verdicts);

// From here on it has none, though the cache keeps them.
void verdicts_forget(Verdicts *verdicts);

// NULL for none.
json_t *verdicts_find(const Verdicts *verdicts, const char *key);

// Both take over the verdict. The second pins it.
bool verdicts_add(Verdicts *verdicts, const char *key, json_t *verdict);
bool verdicts_add_for_now(Verdicts *verdicts, const char *key, json_t *verdict);

// The used verdicts as text, with only their choices and times.
const char *verdicts_write(const Verdicts *verdicts, Pool *pool);

// Pins such a text. `*count` is how many verdicts it had, or -1 if they are for another platform.
bool verdicts_pin(Verdicts *verdicts, const char *text, int *count);

// NULL where there is no verdict, or it has no choice.
static inline const char *verdict_choice(const json_t *verdict) {
    return json_string_value(json_object_get(verdict, "choice"));
}

static inline int64_t verdict_nanoseconds(const json_t *verdict) {
    return clamp64(json_integer_value(json_object_get(verdict, "nanoseconds")), 0, (int64_t)1 << 40);
}
