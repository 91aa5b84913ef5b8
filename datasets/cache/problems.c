#include "datasets/cache/problems.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/base/encoding.h"
#include "core/base/notice.h"
#include "core/base/text.h"

bool problems_add(Problems *problems) {
    if (error_last()->kind != ERROR_INPUT)
        return false;
    if (!problems->skips) {
        error_append("%s", problems->advice ? problems->advice : "");
        return false;
    }
    if (problems->count++ >= MOST_NAMED_PROBLEMS)
        return true;
    const char *message = name_to_utf8(problems->pool, error_last()->message);
    return message && POOL_APPEND(problems->pool, problems->messages, problems->message_count, message);
}

bool problems_add_all(Problems *problems, const Problems *found) {
    for (int i = 0; i < found->message_count; i++) {
        refuse("%s", found->messages[i]);
        if (!problems_add(problems))
            return false;
    }
    problems->count += found->count - found->message_count;
    return true;
}

void problems_note(const Problems *problems, const char *path, int64_t usable) {
    enum { NOTED = 10 };
    for (int i = 0; i < min64(problems->message_count, NOTED); i++)
        note("left out: %s", problems->messages[i]);
    if (problems->count)
        note("%s: %s of %s samples are left out%s", path, format_count(problems->count).text,
             format_count(usable + problems->count).text,
             problems->count > NOTED ? "; 'trainer check --data' names more" : "");
}

bool notes_add(Notes *notes, const char *format, ...) {
    char text[sizeof(Error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!notes) {
        note("%s", text);
        return true;
    }
    const char *kept = name_to_utf8(notes->pool, text);
    for (int i = 0; kept && i < notes->count; i++) // a file may be read twice
        if (strcmp(notes->texts[i], kept) == 0)
            return true;
    return kept && POOL_APPEND(notes->pool, notes->texts, notes->count, kept);
}
