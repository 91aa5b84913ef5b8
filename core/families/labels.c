#include "core/families/labels.h"

#include <stdlib.h>
#include <strings.h>

#include "core/base/text.h"

bool labels_are_classes(const Names *labels, const Names *classes) {
    bool by_name = labels->count == classes->count, by_id = by_name, has_numbers = false;
    for (int i = 0; (by_name || by_id) && i < labels->count; i++) {
        by_name &= strcasecmp(labels->names[i], classes->names[i]) == 0;
        by_id &= strcasecmp(format_short("%d", i).text, classes->names[i]) == 0;
        has_numbers |= parse_number(labels->names[i], &(double){0});
    }
    return by_name || (by_id && !has_numbers);
}

static int by_folded_name(const void *a, const void *b) {
    return strcasecmp(*(const char *const *)a, *(const char *const *)b);
}

bool labels_order_classes(Pool *pool, const Names *labels, Names *classes) {
    const size_t count = (size_t)classes->count;
    if (labels->count != classes->count)
        return true;
    const char **unplaced = pool_copy(pool, classes->names, count * sizeof *unplaced),
               **ordered = POOL_NEW(pool, const char *, count);
    bool *placed = POOL_NEW(pool, bool, count);
    if (!unplaced || !ordered || !placed)
        return false;
    qsort((void *)unplaced, count, sizeof *unplaced, by_folded_name);
    for (size_t i = 0; i < count; i++) {
        const char **found = (const char **)bsearch((const void *)&labels->names[i], (const void *)unplaced,
                                                    count, sizeof *unplaced, by_folded_name);
        if (!found || placed[found - unplaced])
            return true;
        placed[found - unplaced] = true;
        ordered[i] = *found;
    }
    classes->names = ordered;
    return true;
}
