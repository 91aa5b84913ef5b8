#include "datasets/arrays/labels.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <utf8proc.h>

#include "core/base/encoding.h"

enum { BUFFER_BYTES = 32 << 10 };

static const char *text_name(Pool *pool, const StoredArray *array, const char *key) {
    char text[LONGEST_LABEL + 1], *end = text;
    bool is_valid = true;
    for (int64_t i = 0; is_valid && i < array->values; i++) {
        const int32_t character = (int32_t)(uint32_t)number_at(array->type, key, i);
        if (array->type.bytes == 1)
            *end++ = (char)character;
        else if ((is_valid = utf8proc_codepoint_valid(character)))
            end += utf8proc_encode_char(character, (uint8_t *)end);
    }
    *end = '\0';
    if (is_valid && utf8_prefix(text, strlen(text)) == strlen(text))
        return pool_text(pool, text);
    refuse("is not valid text");
    return NULL;
}

static const char *number_name(Pool *pool, const StoredArray *array, const char *key) {
    double value = number_at(array->type, key, 0);
    if (!isfinite(value))
        return "";
    if (value != floor(value))
        refuse("is %g, which is not a class; to predict numbers, set loss: mse", value);
    else if (fabs(value) >= 0x1p53)
        refuse("is %g, which is too large to be a class", value);
    else
        return pool_format(pool, "%" PRId64, (int64_t)value);
    return NULL;
}

static bool add_label(Labels *labels, const StoredArray *array, const char *key, int64_t record) {
    if (labels->stored.count == MOST_CLASSES)
        return refuse("%s has more than the limit of 100,000 classes; to predict numbers, set loss: mse",
                      array->file.path);
    const char *name = (array->is_text ? text_name : number_name)(labels->pool, array, key);
    if (!name && error_last()->kind == ERROR_INPUT)
        error_prepend("%s: the label of sample %" PRId64 " (counting from 0) ", array->file.path, record);
    return name && POOL_APPEND(labels->pool, labels->classes.names, labels->classes.count, name) &&
           dictionary_add(labels->pool, &labels->stored, key, (size_t)array_record_bytes(array));
}

// `learner` is `labels` where new ones may be added, and otherwise NULL.
static bool number_labels(const Labels *labels, Labels *learner, const StoredArray *array, Range records,
                          int32_t *numbers) {
    char buffer[BUFFER_BYTES];
    int64_t bytes = array_record_bytes(array), at_once = BUFFER_BYTES / bytes;
    for (int64_t first = records.begin; first < records.end; first += at_once) {
        Range some = {first, min64(first + at_once, records.end)};
        if (!array_read(array, some, buffer))
            return false;
        for (int64_t record = some.begin; record < some.end; record++) {
            const char *key = buffer + (record - first) * bytes;
            int found = dictionary_find(&labels->stored, key, (size_t)bytes);
            if (found < 0 && !(learner ? add_label(learner, array, key, record)
                                       : refuse("%s changed while in use", array->file.path)))
                return false;
            *numbers++ = found < 0 ? labels->stored.count - 1 : found;
        }
    }
    return true;
}

bool labels_learn(Labels *labels, const StoredArray *array, Range records, int32_t *numbers) {
    return number_labels(labels, labels, array, records, numbers);
}

bool labels_look_up(const Labels *labels, const StoredArray *array, Range records, int32_t *numbers) {
    return number_labels(labels, NULL, array, records, numbers);
}
