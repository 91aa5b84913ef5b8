#include "core/report/csv.h"

#include <string.h>

#include "core/base/text.h"
#include "core/report/terminal.h"

bool csv_looks_like_formula(const char *text) {
    double number = 0;
    return *text && strchr("=+-@\t\r", *text) && !parse_number(text, &number);
}

void csv_print_text(FILE *out, const char *text) {
    const char *quote = strpbrk(text, ",\"\r\n") ? "\"" : "";
    fprintf(out, "%s%s", quote, csv_looks_like_formula(text) ? "'" : "");
    for (; *text; text += max64(control_bytes(text), 1)) {
        if (*text == '"')
            fputc('"', out);
        const bool is_harmless =
            !control_bytes(text) || strchr("\t\n", *text) || (*text == '\r' && !is_terminal(out));
        fputc(is_harmless ? *text : '?', out);
    }
    fputs(quote, out);
}
