#include "core/report/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool is_terminal(FILE *stream) {
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

bool takes_colour(FILE *stream) {
    const char *refused = getenv("NO_COLOR");
    return is_terminal(stream) && !(refused && *refused);
}

bool is_control(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    return bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] >= 0x80 && bytes[1] < 0xa0);
}

static void print_until(FILE *stream, const char *text, const char *end) {
    for (; text < end; text++) {
        fputc(is_control(text) && *text != '\n' ? '?' : *text, stream);
        text += (unsigned char)*text == 0xc2 && is_control(text);
    }
}

void print_plain(FILE *stream, const char *text) {
    print_until(stream, text, text + strlen(text));
}

void print_wrapped(FILE *stream, const char *text) {
    for (const char *end = text; *end; text = end + 1) {
        end = text + strcspn(text, " ");
        while (*end && end + 1 + strcspn(end + 1, " ") <= text + USUAL_COLUMNS)
            end += 1 + strcspn(end + 1, " ");
        print_until(stream, text, end);
        fputc('\n', stream);
    }
}
