#include "datasets/tokenizers/part.h"

#include <string.h>

#include "core/base/encoding.h"
#include "core/base/text.h"

const char *part_text(const json_t *part, const char *key, const char *usual) {
    const char *text = json_string_value(json_object_get(part, key));
    return text ? text : usual;
}

bool part_flag(const json_t *part, const char *key, bool usual) {
    const json_t *value = json_object_get(part, key);
    return json_is_boolean(value) ? json_is_true(value) : usual;
}

bool part_is(const json_t *part, const char *type) {
    return strcmp(part_type(part), type) == 0;
}

static bool asks_nothing(const json_t *value) {
    return json_is_null(value) || json_is_false(value) ||
           (json_is_number(value) && json_number_value(value) == 0) ||
           (json_is_string(value) && !json_string_length(value));
}

bool part_check_keys(const json_t *part, const char *known) {
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach((json_t *)part, key, value) {
        if (strcmp(key, "type") != 0 && !strstr(known, format_short(" %s ", key).text) &&
            !asks_nothing(value))
            return refuse_part("the option %.100s", key);
    }
    return true;
}

bool part_for_each(const json_t *part, const char *key, bool (*read)(void *context, const json_t *part),
                   void *context) {
    if (!part_is(part, "Sequence"))
        return is_absent(part) || read(context, part);
    const json_t *parts = json_object_get(part, key);
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (!part_for_each(json_array_get(parts, i), key, read, context))
            return false;
    return true;
}

bool part_read_id(const json_t *value, int32_t *id) {
    const json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    if (number < 0 || number >= MOST_IDS)
        return refuse("a token's id is not a whole number below %s", format_count(MOST_IDS).text);
    *id = (int32_t)number;
    return true;
}

bool part_check_token_length(const char *token, size_t bytes) {
    enum { LONGEST_TOKEN = 512, SHOWN = 40 };
    return bytes <= LONGEST_TOKEN || refuse("the token '%.*s...' is past the limit of %d bytes",
                                            (int)utf8_prefix(token, SHOWN), token, LONGEST_TOKEN);
}
