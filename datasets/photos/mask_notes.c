#include "datasets/photos/mask_notes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/notice.h"

enum { MANY_THIN = 8, MOST_SUGGESTED = 40 };

static bool is_thin(const Coverage *coverage) {
    return coverage->solid < coverage->pixels / 20 + 1;
}

static double distance(const char *one, const char *other) {
    uint32_t a = 0, b = 0;
    if (!colour_from_name(one, &a) || !colour_from_name(other, &b))
        return fabs(strtod(one, NULL) - strtod(other, NULL));
    int64_t most = 0;
    for (int shift = 0; shift < 32; shift += 8)
        most = max64(most, llabs((int64_t)(a >> shift & 0xff) - (b >> shift & 0xff)) *
                               (shift < 24 ? 1 : UINT8_MAX));
    return (double)most;
}

// JPEG leaves values that are next to a real one, and far from all the others.
static bool is_ringing(const char *name, const Names *solid) {
    double nearest = INFINITY, second = INFINITY;
    for (int i = 0; i < solid->count; i++) {
        const double far = distance(name, solid->names[i]);
        second = fmin(second, fmax(nearest, far));
        nearest = fmin(nearest, far);
    }
    return solid->count > 1 && 8 * nearest < second;
}

static void note_smoothing(const Names *classes, const Names *real, const char *example, const char *folder) {
    char list[MOST_SUGGESTED * sizeof("," TRANSPARENT_CLASS)] = "...";
    for (int i = 0, at = 0; real->count <= MOST_SUGGESTED && i < real->count; i++)
        at += snprintf(list + at, sizeof list - (size_t)at, *real->names[i] == '#' ? "%s'%s'" : "%s%s",
                       i ? "," : "", real->names[i]);
    note("%s of the %s values in the masks in %s, such as %s, lie only along edges, as after smoothing or "
         "JPEG compression, yet each is a class; to give them the nearest real class, set "
         "data.classes=\"[%s]\" data.unlisted=nearest, or else list them all in data.classes",
         format_count(classes->count - real->count).text, format_count(classes->count).text, folder, example,
         list);
}

// Cracks and vessels are thin too, but they are few, and no mixture of what lies beside them.
static bool find_smoothing(Pool *pool, const Names *classes, const Coverage *coverages, const char *folder,
                           bool *found) {
    Names solid = {0}, real = {0};
    const char *example = NULL;
    for (int i = 0; i < classes->count; i++)
        if (!is_thin(&coverages[i]) && !POOL_APPEND(pool, solid.names, solid.count, classes->names[i]))
            return false;
    const bool many = classes->count - solid.count >= max64(MANY_THIN, solid.count);
    for (int i = 0; solid.count && solid.count <= MOST_CONFUSED_CLASSES && i < classes->count; i++) {
        const Coverage *coverage = &coverages[i];
        if (is_thin(coverage) &&
            (many || 2 * coverage->blended > coverage->pixels || is_ringing(classes->names[i], &solid)))
            example = example ? example : classes->names[i];
        else if (!POOL_APPEND(pool, real.names, real.count, classes->names[i]))
            return false;
    }
    *found = example != NULL;
    if (example)
        note_smoothing(classes, &real, example, folder);
    return true;
}

#define VOC_BORDER "#e0e0c0"

// The last value of a depth is a class like any other in 0 and 255, or in 0, 128 and 255.
static const char *find_void(const Names *classes) {
    for (int i = 0; i < classes->count; i++)
        if (strcmp(classes->names[i], VOC_BORDER) == 0)
            return "\"'" VOC_BORDER "'\"";
    if (classes->count < 3)
        return NULL;
    const char *last = classes->names[classes->count - 1];
    const long top = strtol(last, NULL, 10), below = strtol(classes->names[classes->count - 2], NULL, 10);
    return (top == UINT8_MAX || top == UINT16_MAX) && below < min64(max64(64, 2L * classes->count), top - 1)
               ? last
               : NULL;
}

bool masks_note_strays(const Legend *legend, const Names *classes, const char *folder) {
    Pool pool = {0};
    Coverage *coverages = POOL_NEW(&pool, Coverage, classes->count);
    for (int i = 0; coverages && i < legend->places.count; i++)
        if (legend->classes[i] >= 0)
            coverage_add(&coverages[legend->classes[i]], &legend->entries[i].coverage);
    bool is_smoothed = false;
    const bool ok = coverages && find_smoothing(&pool, classes, coverages, folder, &is_smoothed);
    const char *unlabelled = ok && !is_smoothed ? find_void(classes) : NULL;
    if (unlabelled)
        note("the masks in %s have %s, which usually marks borders or unlabelled pixels, yet is a class; to "
             "leave it out, set data.ignore=%s, or else list it in data.classes",
             folder, *unlabelled == '"' ? VOC_BORDER : unlabelled, unlabelled);
    pool_free(&pool);
    return ok;
}
