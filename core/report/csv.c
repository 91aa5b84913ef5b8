#include "core/report/csv.h"

#include <string.h>

#include "core/base/text.h"

static bool looks_like_formula(const char *text) {
    double number = 0;
    return *text && strchr("=+-@\t\r", *text) && !parse_number(text, &number);
}

void csv_print_text(FILE *out, const char *text) {
    const char *quote = strpbrk(text, ",\"\r\n") ? "\"" : "";
    fprintf(out, "%s%s", quote, looks_like_formula(text) ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs(quote, out);
}
