#include "cmd/messages.h"

#include "core/base/clock.h"
#include "core/base/error.h"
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

static void print_note(const char *text) {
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
