#include "datasets/text_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/encoding.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "datasets/gunzip.h"

// A huge file is read once. Its pages would crowd out what is made from it, and that is written fastest to
// pages which were just in use.
static void release_pages(const TextStream *stream, int64_t begin, int64_t end) {
    const int64_t huge = 512 << 20, stretch = 16 << 20;
    begin = begin / stretch * stretch;
    end = end / stretch * stretch;
    if (stream->file_bytes > huge && end > begin)
        posix_fadvise(stream->descriptor, begin, end - begin, POSIX_FADV_DONTNEED);
}

static bool read_file(void *context, char *into, int64_t room, int64_t *bytes) {
    TextStream *stream = context;
    bool ok = gzip_read(stream->file, stream->path, into, room, bytes);
    int64_t offset = stream->file_bytes ? gzoffset(stream->file) : 0;
    release_pages(stream, stream->file_offset, offset);
    stream->file_offset = offset;
    return ok;
}

// Fetching and unpacking a large file takes up to half as long as parsing it. A pipe is left alone, since a
// thread that waits on one could not be stopped.
static bool read_unpacked(TextStream *stream, char *into, size_t room, int64_t *bytes) {
    enum { LARGE = 4 << 20 };
    if (stream->bytes_read > LARGE && stream->file_bytes && !stream->tried_ahead) {
        stream->ahead = read_ahead_start(read_file, stream);
        stream->tried_ahead = true;
    }
    return stream->ahead ? read_ahead_take(stream->ahead, into, (int64_t)room, bytes)
                         : read_file(stream, into, (int64_t)room, bytes);
}

static bool refill(TextStream *stream, bool *ended) {
    size_t kept = stream->raw_end - stream->raw_begin;
    int64_t bytes = 0;
    memmove(stream->raw, stream->raw + stream->raw_begin, kept);
    if (!read_unpacked(stream, stream->raw + kept, sizeof stream->raw - kept, &bytes))
        return false;
    stream->raw_begin = 0;
    stream->raw_end = kept + (size_t)bytes;
    *ended = bytes == 0;
    return true;
}

static bool check_is_text(const TextStream *stream) {
    static const struct {
        const char *start, *what;
    } others[] = {
        {"PK\3\4", "an Excel workbook or a zip archive"},
        {"\xd0\xcf\x11\xe0", "an Excel workbook"},
        {"PAR1\x15", "a Parquet file"},
        {"\x93NUMPY", "a NumPy array"},
        {"BZh91AY", "packed with bzip2"},
        {"\xfd\x37zXZ", "packed with xz"},
        {"\x28\xb5\x2f\xfd", "packed with zstd"},
        {"<!DOCTYPE", "a web page"},
    };
    for (int i = 0; i < COUNT_OF(others); i++)
        if (strncasecmp(stream->raw, others[i].start, strlen(others[i].start)) == 0)
            return refuse("%s is %s; save it as plain text, such as CSV, which may be gzipped", stream->path,
                          others[i].what);
    return true;
}

bool text_stream_open(TextStream *stream, const char *path) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return refuse("%s is a folder, where a file is needed", path);
    stream->path = path;
    stream->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (stream->descriptor < 0)
        return refuse_or_fail(errno, "cannot open %s: %s", path, strerror(errno));
    stream->file = gzdopen(stream->descriptor, "rb");
    if (!stream->file) {
        close(stream->descriptor);
        return fail("out of memory");
    }
    stream->file_bytes = status.st_size;
    gzbuffer(stream->file, sizeof stream->raw);
    if (!refill(stream, &(bool){false}))
        return false;
    const char *encoding = encoding_if_wide(stream->raw, stream->raw_end);
    stream->converter = encoding ? iconv_open("UTF-8", encoding) : NULL;
    if ((intptr_t)stream->converter == -1)
        return fail("cannot read %s as %s: memory ran out, or iconv lacks that encoding", path, encoding);
    stream->encoding = encoding;
    stream->raw_begin = stream->raw_end >= 3 && memcmp(stream->raw, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return check_is_text(stream);
}

static bool read_wide(TextStream *stream, char *into, size_t room, int64_t *bytes) {
    char *to = into;
    for (bool ended = false;;) {
        char *from = stream->raw + stream->raw_begin;
        size_t left = stream->raw_end - stream->raw_begin;
        bool invalid = iconv(stream->converter, &from, &left, &to, &room) == (size_t)-1 && errno == EILSEQ;
        stream->raw_begin = stream->raw_end - left;
        *bytes = to - into;
        if (*bytes || (ended && !left))
            return true;
        if (invalid || ended)
            return refuse("%s starts as %s, but %s", stream->path, stream->encoding,
                          invalid ? "does not go on that way" : "is cut short in the middle of a character");
        if (!refill(stream, &ended))
            return false;
    }
}

static bool read_decoded(TextStream *stream, char *into, int64_t room, int64_t *bytes) {
    if (stream->encoding)
        return read_wide(stream, into, (size_t)room, bytes);
    if (stream->raw_begin == stream->raw_end)
        return read_unpacked(stream, into, (size_t)room, bytes);
    *bytes = min64(room, (int64_t)(stream->raw_end - stream->raw_begin));
    memcpy(into, stream->raw + stream->raw_begin, (size_t)*bytes);
    stream->raw_begin += (size_t)*bytes;
    return true;
}

// A zero byte would cut a number or a word short, unseen.
bool text_stream_read(TextStream *stream, char *into, int64_t room, int64_t *bytes) {
    if (!read_decoded(stream, into, room, bytes))
        return false;
    const char *zero = memchr(into, 0, (size_t)*bytes);
    stream->bytes_read += zero ? zero - into : *bytes;
    return !zero || refuse("%s is not text, or is damaged: it has a zero byte after %s others", stream->path,
                           format_count(stream->bytes_read).text);
}

void text_stream_show_progress(const TextStream *stream) {
    if (stream->file_bytes)
        notice_transfer(path_name(stream->path), min64(stream->file_offset, stream->file_bytes - 1),
                        stream->file_bytes);
}

void text_stream_close(TextStream *stream) {
    read_ahead_stop(stream->ahead);
    stream->ahead = NULL;
    if (stream->encoding)
        iconv_close(stream->converter);
    if (stream->file) {
        gzclose(stream->file);
        notice_transfer(path_name(stream->path), 0, 0);
    }
    stream->file = NULL;
    stream->encoding = NULL;
}
