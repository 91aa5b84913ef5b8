#include "core/report/bar.h"

#include <math.h>

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool showing;

void bar_draw(const char *label, double fraction, const char *detail) {
    enum { NARROWEST = 10, WIDEST = 30 };
    static const char full[] = "==============================";
    struct winsize window = {0};
    if (!is_terminal(stderr))
        return;
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int columns = (window.ws_col ? window.ws_col : USUAL_COLUMNS) - 1; // the last column would wrap
    int width = (int)clamp64(columns - (int64_t)(strlen(label) + strlen(detail) + sizeof " [] 100% "),
                             NARROWEST, WIDEST);
    char line[512];
    fraction = fmin(fmax(fraction, 0), 1);
    snprintf(line, sizeof line, "%s [%-*.*s] %3d%%  %s", label, width, (int)(fraction * width), full,
             (int)(fraction * 100), detail);
    fprintf(stderr, "\r%.*s\x1b[K", columns, line);
    showing = true;
}

void bar_clear(void) {
    if (showing)
        fputs("\r\x1b[K", stderr);
    showing = false;
}
