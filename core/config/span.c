#include "core/config/span.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *suffix;
    Span one;
} units[] = {
    {"ms", {SPAN_SECONDS, 1e-3}}, {"s", {SPAN_SECONDS, 1}},    {"m", {SPAN_SECONDS, 60}},
    {"min", {SPAN_SECONDS, 60}},  {"h", {SPAN_SECONDS, 3600}}, {"step", {SPAN_STEPS, 1}},
    {"steps", {SPAN_STEPS, 1}},   {"epoch", {SPAN_EPOCHS, 1}}, {"epochs", {SPAN_EPOCHS, 1}},
    {"%", {SPAN_PERCENT, 1}},
};

bool span_parse(const char *text, Span *span) {
    char number[32];
    size_t digits = strspn(text, "0123456789.");
    if (text[digits] == 'e' && text[digits + 1] && strchr("+-0123456789", text[digits + 1]))
        digits += 2 + strspn(text + digits + 2, "0123456789");
    const char *suffix = text + digits + strspn(text + digits, " ");
    double amount = 0;
    snprintf(number, sizeof number, "%.*s", (int)digits, text);
    if (digits < sizeof number && parse_number(number, &amount)) {
        if (!*suffix)
            return refuse("'%s' needs a unit, as in '%ss' or '%s steps' (or m, h, epochs, %%)", number,
                          number, number);
        for (int i = 0; i < COUNT_OF(units); i++) {
            if (strcasecmp(suffix, units[i].suffix) != 0)
                continue;
            *span = (Span){units[i].one.unit, units[i].one.amount * amount};
            return span->unit != SPAN_STEPS || amount == floor(amount) ||
                   refuse("'%s' is not a whole number of steps", text);
        }
    }
    return refuse("expected a span such as 10s, 5m, 2h, 100 steps, 5 epochs or 10%%, but found '%.100s'",
                  text);
}

ShortText format_span(Span span) {
    static const char *const suffixes[] = {"", "s", " steps", " epochs", "%"};
    return format_short("%.30s%s", format_exact(span.amount).text, suffixes[span.unit]);
}

int64_t span_steps(Span span, RunLength length) {
    double steps = span.unit == SPAN_EPOCHS    ? span.amount * (double)length.steps_per_epoch
                   : span.unit == SPAN_PERCENT ? span.amount * (double)length.steps / 100
                                               : span.amount;
    return steps > 0 ? max64(1, llround(fmin(steps, 1e18))) : 0;
}
