#include "datasets/hub/model_files.h"

#include <math.h>
#include <string.h>

#include "core/base/json.h"
#include "core/base/path.h"
#include "core/base/text.h"

bool is_pretrained(const char *from) {
    return from && (starts_with(from, HUB_PREFIX) || folder_has(from, "config.json"));
}

bool model_files_open(Pool *pool, const char *from, bool may_download, ModelFiles *files) {
    const bool on_hub = starts_with(from, HUB_PREFIX);
    *files = (ModelFiles){.pool = pool,
                          .name = from + (on_hub ? strlen(HUB_PREFIX) : 0),
                          .folder = on_hub ? NULL : from,
                          .may_download = may_download};
    return !on_hub || hub_open(pool, files->name, &files->hub);
}

bool model_file(ModelFiles *files, const char *name, bool required, const char **path) {
    if (!files->folder)
        return files->may_download ? hub_get(&files->hub, name, required, path)
                                   : hub_find(&files->hub, name, path);
    const char *own = pool_format(files->pool, "%s/%s", files->folder, name);
    *path = own && path_exists(own) ? own : NULL;
    return own && (*path || !required || refuse("%s has no %s", files->folder, name));
}

static bool read_json(ModelFiles *files, const char *name, bool required, size_t flags, json_t **root) {
    enum { LARGEST = 64 << 20 }; // a tokenizer lists all its words
    const char *path = NULL;
    *root = NULL;
    if (!model_file(files, name, required, &path))
        return false;
    *root = path ? json_read_file(path, LARGEST, flags) : NULL;
    return *root || !path;
}

bool model_json(ModelFiles *files, const char *name, bool required, json_t **root) {
    return read_json(files, name, required, 0, root);
}

bool model_tokenizer_config(ModelFiles *files, json_t **root) {
    const char *key = NULL;
    json_t *value = NULL;
    if (!read_json(files, "tokenizer_config.json", false, JSON_DECODE_INT_AS_REAL, root))
        return false;
    json_object_foreach(*root, key, value) {
        const double number = json_real_value(value);
        if (json_is_real(value) && fabs(number) < 0x1p53 && number == floor(number) &&
            json_object_set_new(*root, key, json_integer((json_int_t)number)) != 0)
            return fail("out of memory");
    }
    return true;
}
