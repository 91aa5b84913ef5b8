#include "datasets/classes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/notice.h"
#include "datasets/names.h"
#include "datasets/numeral.h"

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int by_value(const void *a, const void *b) {
    Numeral first, second;
    numeral_read(*(const char *const *)a, &first);
    numeral_read(*(const char *const *)b, &second);
    return first.value != second.value ? (first.value > second.value ? 1 : -1) : by_name(a, b);
}

// Single letters are left alone, since a and A may well be two classes.
static bool note_near_twins(const Source *source, const Classes *classes) {
    Pool pool = {0};
    Dictionary seen = {0};
    int *owners = POOL_NEW(&pool, int, classes->count);
    bool ok = owners != NULL;
    for (int i = 0, twin = -1; ok && twin < 0 && i < classes->count; i++) {
        char *plain = pool_format(&pool, "%s", classes->names[i]);
        size_t length = plain ? strlen(plain) : 0;
        length -= length && plain[length - 1] == '.';
        for (size_t at = 0; at < length; at++)
            plain[at] = (char)tolower((unsigned char)plain[at]);
        twin = length > 1 ? dictionary_find(&seen, plain, length) : -1;
        if (twin >= 0)
            note("%s has both '%.100s' and '%.100s', which count as two classes", source->name,
                 classes->names[owners[twin]], classes->names[i]);
        owners[seen.count] = i;
        ok = plain && (length < 2 || twin >= 0 || dictionary_add(&pool, &seen, plain, length));
    }
    pool_free(&pool);
    return ok;
}

// Two spellings of one number, such as 1 and 1.0, are one class, under the first.
static bool sorted_classes(Pool *pool, const Source *source, Classes *classes) {
    NameIndex distinct = {pool};
    bool numbers = true;
    for (int i = 0; i < source->classes.count; i++) {
        const char *name = source->classes.names[i];
        if (*name && !name_index_merge(&distinct, name))
            return false;
        numbers = numbers && (!*name || numeral_read(name, &(Numeral){0}));
    }
    *classes = distinct.list;
    if (classes->count < 2)
        return refuse("every sample of %s has the class '%.100s', so there is nothing to learn", source->name,
                      classes->count ? classes->names[0] : "");
    qsort(classes->names, (size_t)classes->count, sizeof *classes->names, numbers ? by_value : by_name);
    return numbers || note_near_twins(source, classes);
}

bool classes_of_model(Pool *pool, const Source *source, const Classes *inherited, Classes *classes) {
    if (inherited->count && classes_map(pool, &(Split){source}, inherited)) {
        *classes = *inherited;
        return true;
    }
    if (inherited->count && error_last()->kind == ERROR_SYSTEM)
        return false;
    if (source->published_classes)
        *classes = *source->published_classes;
    else if (!sorted_classes(pool, source, classes))
        return false;
    if (inherited->count == classes->count)
        note("the weights were trained on other classes than %s has, so their last layer starts out wrong; "
             "weights.skip can leave it out",
             source->name);
    return true;
}

static bool refuse_unknown(const Source *source, const char *name, const Classes *model) {
    Suggestion suggestion = {.given = name};
    for (int i = 0; i < model->count; i++)
        suggestion_offer(&suggestion, model->names[i]);
    return refuse("%s has the class '%.100s', which the training data lacks; that has %s", source->name, name,
                  suggestion.all);
}

bool classes_map(Pool *pool, Split *split, const Classes *model) {
    const Classes *own = &split->source->classes;
    if (!model->count || !own->count) // numbers, or tokens, which have their vocabulary
        return true;
    int32_t *map = POOL_NEW(pool, int32_t, own->count);
    Pool scratch = {0};
    NameIndex known = {&scratch};
    bool ok = map && name_index_add_all(&known, model);
    for (int i = 0; ok && i < own->count; i++) {
        map[i] = *own->names[i] ? name_index_find(&known, own->names[i]) : 0;
        ok = map[i] >= 0 || refuse_unknown(split->source, own->names[i], model);
    }
    pool_free(&scratch);
    split->class_map = map;
    return ok;
}
