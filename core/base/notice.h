// How library code speaks to the user without printing: cmd/ listens and decides how it looks.
#pragma once

#include "core/base/common.h"

typedef struct {
    void (*note)(const char *text);
    void (*progress)(const char *label, int64_t done, int64_t total, bool in_bytes);
} Listener;

// Until this is called, notices go nowhere.
void notice_listen(Listener listener);

// Something the user should know that is not an error. Any thread may say it.
PRINTF_LIKE(1) void note(const char *format, ...);

// Progress through a file. `done_bytes == total_bytes` ends it.
void notice_transfer(const char *label, int64_t done_bytes, int64_t total_bytes);

// The same through a number of things.
void notice_count(const char *label, int64_t done, int64_t total);
