#include "datasets/photos/mask_pairs.h"

#include <string.h>
#include <strings.h>

#include "core/base/dictionary.h"
#include "core/base/hash.h"
#include "core/base/path.h"

enum { NO_MASK = -1, SEVERAL_MASKS = -2 };

// The photos that a mask might belong to.
typedef struct {
    int by_place, by_stem;
} Claims;

typedef struct {
    Pool *pool;
    const char *photo_folder, *mask_folder;
    FoundPhotos masks;
    Dictionary names; // without their ending: each mask's place in its folder, from a slash on, and its stem
    int *named;       // for each name, a mask or SEVERAL_MASKS
    Dictionary states;
    Claims *claims; // for each mask
} Pairing;

typedef struct {
    int mask;
    bool by_stem;
} Match;

static size_t length_without_ending(const char *path) {
    return (size_t)(strrchr(path, '.') - path);
}

static const char *place_in(const char *folder, const FoundPhoto *file) {
    return photo_inner_path(folder, file) - 1;
}

static bool add_name(Pairing *pairing, const char *name, int mask) {
    const size_t length = length_without_ending(name);
    int found = dictionary_find(&pairing->names, name, length), count = pairing->names.count;
    if (found < 0)
        return POOL_APPEND(pairing->pool, pairing->named, count, mask) &&
               dictionary_add(pairing->pool, &pairing->names, name, length);
    pairing->named[found] = SEVERAL_MASKS;
    return true;
}

static int find_name(const Pairing *pairing, const char *name) {
    int found = dictionary_find(&pairing->names, name, length_without_ending(name));
    return found < 0 ? NO_MASK : pairing->named[found];
}

static bool is_mask(const Pairing *pairing, const FoundPhoto *file) {
    return file->state &&
           dictionary_find(&pairing->states, (const char *)&file->state, sizeof file->state) >= 0;
}

static bool is_png(const FoundPhoto *file) {
    return strcasecmp(strrchr(file->path, '.'), ".png") == 0;
}

// Beside PNGs, other images are photos or previews. Without any, they are kept so that reading says what is
// wrong.
static bool index_masks(Pairing *pairing) {
    const FoundPhotos *masks = &pairing->masks;
    bool ok = photos_find(pairing->pool, pairing->mask_folder, &pairing->masks), has_png = false;
    for (int i = 0; i < masks->count; i++)
        has_png |= is_png(&masks->files[i]);
    for (int i = 0; ok && i < masks->count; i++) {
        const FoundPhoto *mask = &masks->files[i];
        if (!has_png || is_png(mask))
            ok = add_name(pairing, place_in(pairing->mask_folder, mask), i) &&
                 add_name(pairing, path_name(mask->path), i) &&
                 (!mask->state || dictionary_intern(pairing->pool, &pairing->states,
                                                    (const char *)&mask->state, sizeof mask->state) >= 0);
    }
    return ok && (pairing->claims = POOL_NEW(pairing->pool, Claims, masks->count));
}

// The place may begin above the photos' folder: that of images/val/7.jpg is /7, and else /val/7.
static Match match_photo(const Pairing *pairing, const FoundPhoto *photo) {
    for (ptrdiff_t start = place_in(pairing->photo_folder, photo) - photo->path; start >= 0; start--) {
        int mask = photo->path[start] == '/' ? find_name(pairing, photo->path + start) : NO_MASK;
        if (mask != NO_MASK)
            return (Match){mask};
    }
    return (Match){find_name(pairing, path_name(photo->path)), true};
}

// A stem alone does not win a mask that another photo may own.
static bool pair_photo(const Pairing *pairing, FoundPhoto *photo) {
    const Match match = match_photo(pairing, photo);
    const char *name = path_name(photo->path);
    if (match.mask < 0 || (match.by_stem && pairing->claims[match.mask].by_place))
        return refuse("%s has %s called %.*s.png in %s", photo->path,
                      match.mask == SEVERAL_MASKS ? "several masks"
                      : match.mask == NO_MASK     ? "no mask"
                                                  : "no mask of its own",
                      (int)length_without_ending(name), name, pairing->mask_folder);
    const FoundPhoto *mask = &pairing->masks.files[match.mask];
    if (match.by_stem && pairing->claims[match.mask].by_stem > 1)
        return refuse("%s is one of several photos with the stem of the mask %s; put the masks in folders "
                      "like the photos'",
                      photo->path, mask->path);
    photo->mask = mask->path;
    photo->state = hash_of((uint64_t[]){photo->state, mask->state}, 2 * sizeof photo->state);
    return true;
}

bool masks_pair_up(Pool *pool, const char *folder, const char *mask_folder, FoundPhotos *photos,
                   Problems *problems) {
    Pairing pairing = {pool, folder, mask_folder};
    if (!index_masks(&pairing))
        return false;
    int candidates = 0;
    for (int i = 0; i < photos->count; i++) {
        if (is_mask(&pairing, &photos->files[i]))
            continue;
        const Match match = match_photo(&pairing, &photos->files[i]);
        if (match.mask >= 0) {
            pairing.claims[match.mask].by_stem += match.by_stem;
            pairing.claims[match.mask].by_place += !match.by_stem;
        }
        photos->files[candidates++] = photos->files[i];
    }
    photos->count = 0;
    for (int i = 0; i < candidates; i++)
        if (pair_photo(&pairing, &photos->files[i]))
            photos->files[photos->count++] = photos->files[i];
        else if (!problems_add(problems))
            return false;
    return candidates ||
           refuse("every photo in %s is also among the masks in %s; give the masks a folder of their own",
                  folder, mask_folder);
}
