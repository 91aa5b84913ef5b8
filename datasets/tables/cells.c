#include "datasets/tables/cells.h"

#include <string.h>
#include <strings.h>

#include "core/base/encoding.h"
#include "core/base/text.h"

bool cell_is_missing(const char *text) {
    static const char *const spellings[] = {"", "NA", "N/A", "NaN", "null", "?", "#N/A", "\xc2\xa0", "\xa0"};
    if (!strchr("Nn?#\xc2\xa0", *text) || strcmp(text, "Na") == 0) // that one is sodium
        return false;
    for (int i = 0; i < COUNT_OF(spellings); i++)
        if (strcasecmp(text, spellings[i]) == 0)
            return true;
    return false;
}

char *cell_name(Pool *pool, const char *text) {
    static const char *const blanks[] = {" ", "\xc2\xa0", "\xef\xbb\xbf"};
    char *name = name_to_utf8(pool, text), *end = name ? name + strlen(name) : NULL;
    for (int i = 0; name && i < COUNT_OF(blanks); i++) {
        size_t length = strlen(blanks[i]);
        bool at_start = starts_with(name, blanks[i]);
        if (!at_start && ((size_t)(end - name) < length || strcmp(end - length, blanks[i]) != 0))
            continue;
        if (at_start)
            name += length;
        else
            *(end -= length) = '\0';
        i = -1;
    }
    return name;
}
