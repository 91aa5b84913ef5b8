#include "core/base/lines.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/array.h"
#include "core/base/clock.h"
#include "core/base/encoding.h"
#include "core/base/text.h"

enum { SMALLEST = 64 << 10, LONGEST_LINE = 64 << 20 };

static bool is_readable(int descriptor) {
    return poll(&(struct pollfd){descriptor, POLLIN}, 1, 0) != 0;
}

// Waking a sleeping core takes longer than a small model's answer, and a program in a search loop asks again
// at once.
static void watch_briefly(int descriptor) {
    const double until = clock_seconds() + 200e-6;
    while (!is_readable(descriptor) && clock_seconds() < until)
        sched_yield(); // to the one who asks, where it shares this core
}

static bool read_some(const Lines *lines, char *into, int64_t room, int64_t *bytes) {
    if (lines->read)
        return lines->read(lines->source, into, room, bytes);
    watch_briefly(lines->descriptor);
    *bytes = TEMP_FAILURE_RETRY(read(lines->descriptor, into, (size_t)room));
    return *bytes >= 0 || fail("cannot read %s: %s", lines->name, strerror(errno));
}

static bool read_more(Lines *lines) {
    if (lines->begin) {
        memmove(lines->buffer, lines->buffer + lines->begin, (size_t)(lines->end - lines->begin));
        lines->searched -= lines->begin;
        lines->end -= lines->begin;
        lines->begin = 0;
    }
    if (lines->capacity - lines->end < LONGEST_CHARACTER) {
        const int64_t capacity = max64(SMALLEST, 2 * lines->capacity);
        if (!ARRAY_RESIZE(lines->buffer, capacity + 1))
            return fail("out of memory while reading %s", lines->name);
        lines->capacity = capacity;
    }
    int64_t got = 0;
    if (!read_some(lines, lines->buffer + lines->end, lines->capacity - lines->end, &got))
        return false;
    lines->end += got;
    lines->ended = got == 0;
    return true;
}

// A carriage return ends a line at once, and a newline that follows it is dropped when it comes.
static bool find_end(Lines *lines) {
    if (lines->after_return && lines->begin < lines->end) {
        lines->searched = lines->begin += lines->buffer[lines->begin] == '\n';
        lines->after_return = false;
    }
    while (lines->searched < lines->end && lines->buffer[lines->searched] != '\n' &&
           lines->buffer[lines->searched] != '\r')
        lines->searched++;
    return lines->searched < lines->end;
}

LineStatus lines_next(Lines *lines) {
    bool too_long = false;
    while (!find_end(lines) && !lines->ended) {
        if (lines->end - lines->begin >= LONGEST_LINE) {
            too_long = true;
            lines->begin = lines->end;
        }
        if (!read_more(lines))
            return LINE_FAILED;
    }
    if (lines->begin == lines->end && !too_long)
        return LINE_END;
    lines->line = lines->buffer + lines->begin;
    size_t length = (size_t)(lines->searched - lines->begin);
    lines->after_return = lines->searched < lines->end && lines->line[length] == '\r';
    lines->line[length] = '\0';
    lines->begin = lines->searched = min64(lines->searched + 1, lines->end);
    if (too_long || strlen(lines->line) != length) {
        refuse("a line of %s %s", lines->name,
               too_long ? "is past the limit of 64 MB" : "holds a zero byte; send UTF-8, not UTF-16");
        return LINE_BAD;
    }
    lines->line += starts_with(lines->line, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
    return LINE_READ;
}

// A read that fails here is made again by lines_next, which reports it.
bool lines_are_waiting(Lines *lines) {
    while (!lines->read && !find_end(lines) && !lines->ended)
        if (lines->end - lines->begin >= LONGEST_LINE || !is_readable(lines->descriptor) || !read_more(lines))
            return false;
    return true;
}

void lines_free(Lines *lines) {
    free(lines->buffer);
    lines->buffer = NULL;
}
