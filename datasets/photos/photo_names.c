#include "datasets/photos/photo_names.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <utf8proc.h>

#include "core/base/dictionary.h"
#include "core/base/encoding.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "datasets/photos/photo_file.h"

// The keys of cats/old/1.jpg are its place, /cats/old/1, and its tails, old/1 and 1.
typedef struct {
    Pool pool;
    const FoundPhotos *photos;
    const char *folder; // folded
    Dictionary keys;
    int *owners; // by key: a photo, or SEVERAL_PHOTOS for a tail
    int *twins;  // by photo: an earlier one with the same place, or NO_PHOTO
} Index;

typedef struct {
    int photo;
    bool is_foreign; // the name has folders that the photo's path lacks
} Match;

// From a slash on, in lower case, with Windows' slashes turned, and with the accents joined that a Mac parts.
static char *fold(Pool *pool, const char *name) {
    const char *text = name_to_utf8(pool, name);
    char *plain = text ? (char *)utf8proc_NFKC_Casefold((const uint8_t *)text) : NULL;
    if (!plain) {
        fail("out of memory");
        return NULL;
    }
    for (char *slash = plain; (slash = strchr(slash, '\\'));)
        *slash = '/';
    const char *start = plain + (starts_with(plain, "./") ? 2 : 0);
    char *folded = pool_format(pool, "/%s", start + strspn(start, "/"));
    free(plain);
    return folded;
}

static bool add_key(Index *index, const char *key, int photo) {
    int found = dictionary_find(&index->keys, key, strlen(key)), count = index->keys.count;
    if (found < 0)
        return POOL_APPEND(&index->pool, index->owners, count, photo) &&
               dictionary_add(&index->pool, &index->keys, key, strlen(key));
    if (*key == '/')
        index->twins[photo] = index->owners[found];
    index->owners[found] = *key == '/' ? photo : SEVERAL_PHOTOS;
    return true;
}

static bool add_photo(Index *index, const char *folder, int photo) {
    Pool scratch = {0};
    char *place = fold(&scratch, photo_inner_path(folder, &index->photos->files[photo]));
    index->twins[photo] = NO_PHOTO;
    if (place)
        *strrchr(place, '.') = '\0';
    bool ok = place && add_key(index, place, photo);
    for (const char *slash = place; ok && (slash = strchr(slash + 1, '/'));)
        ok = add_key(index, slash + 1, photo);
    pool_free(&scratch);
    return ok;
}

static int find_key(const Index *index, const char *key) {
    const int found = dictionary_find(&index->keys, key, strlen(key));
    return found < 0 ? NO_PHOTO : index->owners[found];
}

// Of photos that differ only in their endings or letter case, the one that is spelled like the name.
static int choose_twin(const Index *index, int last, const char *name) {
    if (index->twins[last] == NO_PHOTO)
        return last;
    int chosen = SEVERAL_PHOTOS, count = 0;
    for (int photo = last; photo != NO_PHOTO; photo = index->twins[photo]) {
        const char *own = path_name(index->photos->files[photo].path), *given = path_name(name);
        const size_t stem = (size_t)(strrchr(own, '.') - own);
        if (strncmp(own, given, stem) == 0 && (!given[stem] || strcasecmp(own + stem, given + stem) == 0)) {
            chosen = photo;
            count++;
        }
    }
    return count == 1 ? chosen : SEVERAL_PHOTOS;
}

static Match match_key(const Index *index, const char *key, const char *name) {
    const size_t folder_length = strlen(index->folder);
    for (const char *place = key; place; place = strchr(place + 1, '/')) {
        const size_t above = (size_t)(place - key);
        const int photo = find_key(index, place), by_tail = above ? NO_PHOTO : find_key(index, key + 1);
        if (photo != NO_PHOTO)
            return (Match){choose_twin(index, photo, name),
                           above > folder_length ||
                               memcmp(index->folder + folder_length - above, key, above) != 0};
        if (by_tail != NO_PHOTO)
            return (Match){by_tail};
    }
    return (Match){NO_PHOTO};
}

// What looks like an ending may be part of the stem, as in 1.jpg.png.
static bool match_name(const Index *index, const char *name, Match *match) {
    Pool scratch = {0};
    char *key = fold(&scratch, name);
    const bool ok = key != NULL;
    *match = (Match){NO_PHOTO};
    if (ok && photo_has_name(path_name(key))) {
        char *dot = strrchr(key, '.');
        *dot = '\0';
        *match = match_key(index, key, name);
        *dot = '.';
    }
    if (ok && match->photo == NO_PHOTO)
        *match = match_key(index, key, name);
    pool_free(&scratch);
    return ok;
}

static bool index_photos(Index *index, const char *folder) {
    char *folded = fold(&index->pool, folder);
    if (!folded || !(index->twins = POOL_NEW(&index->pool, int, index->photos->count)))
        return false;
    for (size_t end = strlen(folded); end && folded[end - 1] == '/';)
        folded[--end] = '\0';
    index->folder = folded;
    for (int photo = 0; photo < index->photos->count; photo++)
        if (!add_photo(index, folder, photo))
            return false;
    return true;
}

// Foreign folders are another machine's only if all names have them. Beside train/1, val/2 is not train/2.
int *photos_match(Pool *pool, const char *folder, const FoundPhotos *photos, const Names *names) {
    Index index = {.photos = photos};
    Match *matches = POOL_NEW(&index.pool, Match, names->count);
    int *places = POOL_NEW(pool, int, names->count);
    bool ok = matches && places && index_photos(&index, folder), all_foreign = true;
    for (int i = 0; ok && i < names->count; i++) {
        ok = match_name(&index, names->names[i], &matches[i]);
        all_foreign &= matches[i].is_foreign || matches[i].photo == NO_PHOTO;
    }
    for (int i = 0; ok && i < names->count; i++)
        places[i] = matches[i].is_foreign && !all_foreign ? NO_PHOTO : matches[i].photo;
    pool_free(&index.pool);
    return ok ? places : NULL;
}

bool refuse_unmatched(const char *origin, const char *name, const char *folder, int match) {
    return refuse(match == NO_PHOTO
                      ? "%s names '%.200s', but %s has no such photo"
                      : "%s names '%.200s', but %s has several such photos, in other folders or "
                        "with other endings",
                  origin, name, folder);
}

void note_unlisted(const char *origin, const char *folder, int count) {
    if (count)
        note("passing over %s of the photos in %s, which %s does not list", format_count(count).text, folder,
             origin);
}
