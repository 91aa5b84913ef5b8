#include "core/graph/verdicts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/hash.h"
#include "core/base/notice.h"
#include "core/base/path.h"

enum { MOST_BYTES = 64 << 20 };

// `*table` stays NULL where the text is for another platform.
static bool parse(const Verdicts *verdicts, const char *text, json_t **table) {
    json_t *root = json_parse(text, strlen(text), 0), *found = json_object_get(root, "verdicts");
    const char *platform = json_string_value(json_object_get(root, "platform"));
    bool ok = root && ((platform && json_is_object(found)) || refuse("it has no platform or no verdicts"));
    *table = ok && strcmp(platform, verdicts->platform) == 0 ? json_incref(found) : NULL;
    json_decref(root);
    return ok;
}

// It takes over the table.
static json_t *document_of(const Verdicts *verdicts, json_t *table) {
    return json_with_key(json_pack("{s:s}", "platform", verdicts->platform), "verdicts", table);
}

static void read_cache(Verdicts *verdicts, const char *path) {
    Pool pool = {0};
    const char *text = file_read_all(&pool, path, MOST_BYTES, &(int64_t){0});
    if (!text || !parse(verdicts, text, &verdicts->known))
        note("tuning starts afresh, because %s cannot be used: %s", path, error_last()->message);
    pool_free(&pool);
}

bool verdicts_open(Verdicts *verdicts, const char *platform, const char *folder) {
    *verdicts = (Verdicts){.platform = platform, .used = json_object()};
    if (folder) {
        const uint64_t name = hash_of(platform, strlen(platform));
        const char *path = pool_format(&verdicts->pool, "%s/%016" PRIx64 ".json", folder, name),
                   *lock = pool_format(&verdicts->pool, "%s/%016" PRIx64 ".lock", folder, name);
        if (!path || !lock)
            return false;
        if (folder_create(folder) && file_lock(lock, "another trainer that is tuning", &verdicts->lock))
            verdicts->cache = path;
        else
            note("what tuning finds will not be kept for later runs: %s", error_last()->message);
        if (path_exists(path))
            read_cache(verdicts, path);
    }
    verdicts->known = verdicts->known ? verdicts->known : json_object();
    return (verdicts->known && verdicts->used) || fail("out of memory");
}

void verdicts_save(Verdicts *verdicts) {
    if (!verdicts->cache)
        return;
    const Error earlier = *error_last();
    json_t *root = verdicts->has_news ? document_of(verdicts, json_incref(verdicts->known)) : NULL;
    char *text = root ? json_print(root, JSON_INDENT(1)) : NULL;
    if (verdicts->has_news && !(text && file_replace(verdicts->cache, text)))
        note("what tuning found is not kept for later runs: %s", error_last()->message);
    free(text);
    json_decref(root);
    close(verdicts->lock);
    verdicts->cache = NULL;
    *error_last() = earlier;
}

void verdicts_close(Verdicts *verdicts) {
    verdicts_save(verdicts);
    json_decref(verdicts->known);
    json_decref(verdicts->pinned);
    json_decref(verdicts->used);
    pool_free(&verdicts->pool);
    *verdicts = (Verdicts){0};
}

void verdicts_forget(Verdicts *verdicts) {
    verdicts_save(verdicts);
    json_object_clear(verdicts->known);
    json_object_clear(verdicts->pinned);
    json_object_clear(verdicts->used);
}

json_t *verdicts_find(const Verdicts *verdicts, const char *key) {
    json_t *pinned = json_object_get(verdicts->pinned, key);
    return pinned ? pinned : json_object_get(verdicts->known, key);
}

bool verdicts_add(Verdicts *verdicts, const char *key, json_t *verdict) {
    verdicts->has_news = true;
    json_object_del(verdicts->pinned, key);
    return json_object_set_new(verdicts->known, key, verdict) == 0 || fail("out of memory");
}

bool verdicts_add_for_now(Verdicts *verdicts, const char *key, json_t *verdict) {
    verdicts->pinned = json_with_key(verdicts->pinned ? verdicts->pinned : json_object(), key, verdict);
    return verdicts->pinned || fail("out of memory");
}

const char *verdicts_write(const Verdicts *verdicts, Pool *pool) {
    json_t *table = json_object(), *verdict = NULL;
    const char *key = NULL;
    json_object_foreach(verdicts->used, key, verdict) {
        table = json_with_key(table, key,
                              json_pack("{s:s, s:I}", "choice", verdict_choice(verdict), "nanoseconds",
                                        (json_int_t)verdict_nanoseconds(verdict)));
    }
    json_t *root = document_of(verdicts, table);
    return root || fail("out of memory") ? json_to_text(pool, root) : NULL;
}

bool verdicts_pin(Verdicts *verdicts, const char *text, int *count) {
    json_decref(verdicts->pinned);
    bool ok = parse(verdicts, text, &verdicts->pinned);
    *count = verdicts->pinned ? (int)json_object_size(verdicts->pinned) : -1;
    return ok;
}
