#include "cmd/messages.h"

#include <stdatomic.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/base/hash.h"
#include "core/base/notice.h"
#include "core/base/text.h"
#include "core/report/bar.h"

static void print_message(const char *label, const char *colour, const char *text) {
    bar_clear();
    if (takes_colour(stderr))
        fprintf(stderr, "\x1b[1;%sm%s:\x1b[0m ", colour, label);
    else
        fprintf(stderr, "%s: ", label);
    print_plain(stderr, text);
    fputc('\n', stderr);
}

static bool skips_repeats;

void messages_skip_repeats(void) {
    skips_repeats = true;
}

// Notes come from any thread. One that has lost its place to another is only given again.
static bool is_repeat(const char *text) {
    static _Atomic uint64_t given[256];
    const uint64_t hash = hash_of(text, strlen(text));
    return atomic_exchange(&given[hash % COUNT_OF(given)], hash) == hash;
}

static void print_note(const char *text) {
    if (!is_repeat(text) || !skips_repeats)
        print_message("note", "36", text);
}

static void draw_progress(const char *label, int64_t done, int64_t total, bool in_bytes) {
    static double started, drawn;
    double now = clock_seconds();
    if (done >= total || started == 0) {
        started = drawn = done < total ? now : 0;
        bar_clear();
    } else if (now - drawn >= 0.1 && done > 0) {
        char detail[160];
        double rate = (double)done / (now - started);
        snprintf(detail, sizeof detail, "%s/s  %s left",
                 (in_bytes ? format_bytes : format_count)((int64_t)rate).text,
                 format_duration((double)(total - done) / rate).text);
        bar_draw(label, (double)done / (double)total, detail);
        drawn = now;
    }
}

void messages_listen(bool quiet) {
    notice_listen(quiet ? (Listener){0} : (Listener){print_note, draw_progress});
}

void messages_print_error(void) {
    print_message("error", "31", error_last()->message);
}
