#include "datasets/classes.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int by_value(const void *a, const void *b) {
    double first = strtod(*(const char *const *)a, NULL), second = strtod(*(const char *const *)b, NULL);
    return first != second ? (first > second ? 1 : -1) : by_name(a, b);
}

bool classes_of_model(Pool *pool, const Source *source, Classes *classes) {
    *classes = source->published_classes ? *source->published_classes : source->classes;
    if (source->published_classes)
        return true;
    classes->names = pool_copy(pool, classes->names, (size_t)classes->count * sizeof *classes->names);
    if (!classes->names)
        return false;
    bool numbers = true;
    for (int i = 0; i < classes->count; i++)
        numbers = numbers && parse_number(classes->names[i], &(double){0});
    qsort(classes->names, (size_t)classes->count, sizeof *classes->names, numbers ? by_value : by_name);
    classes->count = 1; // two spellings in a file, such as 0 and -0, can have one name
    for (int i = 1; i < source->classes.count; i++)
        if (strcmp(classes->names[i], classes->names[classes->count - 1]) != 0)
            classes->names[classes->count++] = classes->names[i];
    return classes->count > 1 ||
           refuse("every sample of %s has the class '%.100s', so there is nothing to learn", source->name,
                  classes->names[0]);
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
        ok = number || refuse_unknown(split->source, own->names[i], model);
    }
    json_decref(numbers);
    split->class_map = map;
    return ok;
}
