#include "datasets/boxes/annotations.h"

#include <math.h>
#include <string.h>

#include "core/ops/box.h"

bool annotation_add(Pool *pool, Annotation *annotation, DrawnBox box) {
    if (!isfinite(box.left + box.top + box.right + box.bottom))
        return refuse("a box has a side that is not finite");
    if (annotation->count == MOST_TRUE_BOXES)
        return refuse("a photo is past the limit of %s boxes; cut it into tiles",
                      format_count(MOST_TRUE_BOXES).text);
    return POOL_APPEND(pool, annotation->boxes, annotation->count, box);
}

const char *label_copy(Pool *pool, const char *name) {
    char *copy = pool_text(pool, name);
    const char *label = copy ? trim_blanks(copy) : NULL;
    if (!label || (*label && strlen(label) <= LONGEST_NAME))
        return label;
    refuse(*label ? "a class's name is past the limit of %s bytes" : "a class has no name",
           format_count(LONGEST_NAME).text);
    return NULL;
}
