#include "core/report/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/encoding.h"
#include "core/base/environment.h"

bool is_terminal(FILE *stream) {
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

bool takes_colour(FILE *stream) {
    return is_terminal(stream) && !environment_value("NO_COLOR");
}

int control_bytes(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] == 0xc2 && bytes[1] >= 0x80 && bytes[1] < 0xa0)
        return 2;
    return bytes[0] < ' ' || bytes[0] == 0x7f;
}

static void print_until(FILE *stream, const char *text, const char *end, char line_end) {
    for (; text < end; text += max64(control_bytes(text), 1))
        fputc(*text == '\n' ? line_end : control_bytes(text) ? '?' : *text, stream);
}

void print_plain(FILE *stream, const char *text) {
    print_until(stream, text, text + strlen(text), '\n');
}

void print_on_one_line(FILE *stream, const char *text) {
    print_until(stream, text, text + strlen(text), ' ');
}

void print_padded(FILE *stream, const char *text, int width) {
    print_on_one_line(stream, text);
    fprintf(stream, "%*s", (int)max64(width - count_characters(text), 0), "");
}

void print_wrapped(FILE *stream, const char *text) {
    for (const char *end = text; *end; text = end + 1) {
        end = text + strcspn(text, " ");
        while (*end && end + 1 + strcspn(end + 1, " ") <= text + USUAL_COLUMNS)
            end += 1 + strcspn(end + 1, " ");
        print_until(stream, text, end, '\n');
        fputc('\n', stream);
    }
}
