#include "core/base/notice.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

static Listener current;
static pthread_mutex_t noting = PTHREAD_MUTEX_INITIALIZER;

void notice_listen(Listener listener) {
    current = listener;
}

void note(const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&noting);
    if (current.note)
        current.note(text);
    pthread_mutex_unlock(&noting);
}

void notice_transfer(const char *label, int64_t done_bytes, int64_t total_bytes) {
    if (current.progress)
        current.progress(label, done_bytes, total_bytes, true);
}

void notice_count(const char *label, int64_t done, int64_t total) {
    if (current.progress)
        current.progress(label, done, total, false);
}
