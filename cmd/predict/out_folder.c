#include "cmd/predict/out_folder.h"

#include <string.h>

#include "core/base/hash.h"
#include "core/base/path.h"
#include "datasets/cache/cache.h"
#include "datasets/photos/predicted_png.h"

static const char *png_path(const OutFolder *out, Pool *pool, const char *place) {
    const char *ending = strrchr(path_name(place), '.');
    const char *name =
        pool_format(pool, "%.*s.png", (int)(ending ? (size_t)(ending - place) : strlen(place)), place);
    return name ? path_join(pool, out->path, name) : NULL;
}

static bool check_apart(const OutFolder *out, Pool *pool, const Node *place, const char *path,
                        const char *photo) {
    const Node *masks = place ? node_get(place, "masks") : NULL;
    if (!masks || masks->kind != NODE_SCALAR)
        return true;
    const char *folder = cache_original(pool, masks->text);
    const char *real = folder ? cache_original(pool, path) : NULL;
    return real &&
           (!path_is_under(real, folder) ||
            refuse("the %s of %s would overwrite %s, which is among the data's masks; choose another --out",
                   out->noun, photo, path));
}

// Only an earlier prediction is replaced, and not one that has since been trained on.
static bool check_free(const OutFolder *out, Pool *pool, const char *path, const char *photo) {
    const Node *data = out->data;
    if (!path_exists(path))
        return true;
    if (path_is_same(path, photo))
        return refuse("the %s of %s would overwrite it; choose another --out", out->noun, photo);
    if (!check_apart(out, pool, data, path, photo) ||
        !check_apart(out, pool, node_get(data, "val"), path, photo) ||
        !check_apart(out, pool, node_get(data, "test"), path, photo))
        return false;
    return is_predicted_png(path) ||
           refuse("the %s of %s would overwrite %s, which is not an earlier prediction; choose another --out",
                  out->noun, photo, path);
}

// A photo may be asked about again.
static bool claim_path(OutFolder *out, Pool *pool, const char *path, const char *photo) {
    const char *real = cache_original(pool, photo);
    if (!real || !check_free(out, pool, path, photo))
        return false;
    const uint64_t owner = hash_of(real, strlen(real));
    int found = dictionary_find(&out->written, path, strlen(path)), count = out->written.count;
    if (found < 0)
        return POOL_APPEND(&out->pool, out->owners, count, owner) &&
               dictionary_add(&out->pool, &out->written, path, strlen(path));
    if (out->owners[found] != owner && path_exists(path))
        return refuse(
            "the %s of %s would overwrite another photo's, %s; rename one, or give the folder above both",
            out->noun, photo, path);
    out->owners[found] = owner;
    return true;
}

const char *out_folder_claim(OutFolder *out, Pool *pool, const Query *query) {
    const char *path = png_path(out, pool, query->photo.place),
               *folder = path ? path_folder(pool, path) : NULL;
    return folder && claim_path(out, pool, path, query->name) && folder_create(folder) ? path : NULL;
}
