#include "datasets/classes.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/notice.h"

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int by_value(const void *a, const void *b) {
    double first = strtod(*(const char *const *)a, NULL), second = strtod(*(const char *const *)b, NULL);
    return first != second ? (first > second ? 1 : -1) : by_name(a, b);
}

static bool sorted_classes(Pool *pool, const Source *source, Classes *classes) {
    const char **names = POOL_NEW(pool, const char *, source->classes.count);
    int count = 0;
    bool numbers = true;
    for (int i = 0; names && i < source->classes.count; i++)
        if (*source->classes.names[i]) {
            names[count] = source->classes.names[i];
            numbers = parse_number(names[count++], &(double){0}) && numbers;
        }
    if (!names)
        return false;
    qsort(names, (size_t)count, sizeof *names, numbers ? by_value : by_name);
    *classes = (Classes){names, 0};
    for (int i = 0; i < count; i++) // two spellings in a file, such as 0 and -0, can have one name
        if (i == 0 || strcmp(names[i], names[classes->count - 1]) != 0)
            names[classes->count++] = names[i];
    return classes->count > 1 ||
           refuse("every sample of %s has the class '%.100s', so there is nothing to learn", source->name,
                  count ? names[0] : "");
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
    if (!model->count)
        return true;
    int32_t *map = POOL_NEW(pool, int32_t, own->count);
    json_t *numbers = json_object();
    bool ok = map != NULL;
    for (int i = 0; ok && i < model->count; i++)
        ok = json_object_set_new_nocheck(numbers, model->names[i], json_integer(i)) == 0 ||
             fail("out of memory");
    for (int i = 0; ok && i < own->count; i++) {
        const json_t *number = json_object_get(numbers, own->names[i]);
        map[i] = (int32_t)json_integer_value(number);
        ok = number || !*own->names[i] || refuse_unknown(split->source, own->names[i], model);
    }
    json_decref(numbers);
    split->class_map = map;
    return ok;
}
