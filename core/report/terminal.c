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

void print_plain(FILE *stream, const char *text) {
    for (; *text; text++)
        fputc((*text >= 0 && *text < ' ' && *text != '\n') || *text == 0x7f ? '?' : *text, stream);
}
