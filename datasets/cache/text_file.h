// A text file from start to end, unpacked if it is gzipped, and without its byte-order mark. UTF-16 becomes
// UTF-8. Other bytes pass as they are, so whoever keeps a word calls text_to_utf8 on it.
#pragma once

#include <iconv.h>
#include <zlib.h>

#include "core/base/read_ahead.h"

// A zeroed TextFile is closed.
typedef struct {
    const char *path;
    int64_t file_bytes; // 0 for a pipe
    int64_t bytes_read; // of text
    gzFile packed;
    int descriptor; // which `packed` owns
    _Atomic int64_t file_offset;
    ReadAhead *ahead; // which then has `packed`
    bool tried_ahead;
    const char *encoding; // NULL unless it is wide
    iconv_t converter;
    char raw[64 << 10];
    size_t raw_begin, raw_end;
} TextFile;

// Refuses a spreadsheet, an archive or the like by name. It needs closing either way.
bool text_file_open(TextFile *file, const char *path);

// Gives at least one byte unless the text has ended, and never a zero. `room` is 4 or more.
bool text_file_read(TextFile *file, char *into, int64_t room, int64_t *bytes);

// Moves the progress bar, which closing removes.
void text_file_show_progress(const TextFile *file);

void text_file_close(TextFile *file);
