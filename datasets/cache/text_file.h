// A text file from start to end: unpacked if it is gzipped, in UTF-8, and without its byte-order mark.
#pragma once

#include <iconv.h>
#include <zlib.h>

#include "core/base/read_ahead.h"
#include "core/config/option.h"
#include "datasets/cache/problems.h"

// `data.encoding`. It is certain for the config's own files. Others go by the usual rule, in which it stands
// in for Windows-1252.
typedef struct {
    const char *name; // NULL where none was given
    bool is_certain;
} Encoding;

OptionReader read_encoding; // Encoding, which is certain only if it was given on the command line

#define ENCODING_OPTION(type, field)                                                                  \
    {                                                                                                 \
        "encoding", read_encoding, offsetof(type, field), NULL,                                       \
            "any that iconv knows; UTF-8, UTF-16 and Windows-1252 are recognised", .forms = FORM_TEXT \
    }

uint64_t encoding_hash(Encoding encoding);

typedef struct {
    const char *name; // for messages
    const char *path; // what is opened; NULL for the same
    Encoding encoding;
    Notes *notes; // may be NULL
} TextOrigin;

// A zeroed TextFile is closed.
typedef struct {
    TextOrigin origin;
    int64_t file_bytes; // 0 for a pipe
    int64_t bytes_read; // of text
    gzFile packed;
    int descriptor; // which `packed` owns
    _Atomic int64_t file_offset;
    ReadAhead *ahead; // which then has `packed`
    bool tried_ahead;
    const char *encoding; // NULL while all has been ASCII
    bool converts;        // it is not UTF-8
    iconv_t converter;
    char raw[64 << 10];
    size_t raw_begin, raw_end;
} TextFile;

// Refuses a spreadsheet, an archive or the like by name. It needs closing either way.
bool text_file_open(TextFile *file, const TextOrigin *origin);

// One line, by the same rule. It may be the line itself.
const char *line_to_utf8(Pool *pool, Encoding encoding, const char *line);

// All of a file that is not packed, by the same rule. More than `limit` bytes are refused.
char *text_read_whole(Pool *pool, const char *path, Encoding encoding, int64_t limit);

// Gives at least one byte unless the text has ended, and never a zero. `room` is 4 or more.
bool text_file_read(TextFile *file, char *into, int64_t room, int64_t *bytes);

// Starts no thread to read ahead from now on, for a caller that has threads of its own or wants none.
static inline void text_file_forgo_read_ahead(TextFile *file) {
    file->tried_ahead = true;
}

// Moves the progress bar, which closing removes.
void text_file_show_progress(const TextFile *file);

void text_file_close(TextFile *file);
