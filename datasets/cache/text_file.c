#include "datasets/cache/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/encoding.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "datasets/cache/gunzip.h"

// A huge file is read once. Its pages would crowd out what is made from it, and that is written fastest to
// pages which were just in use.
static void release_pages(const TextFile *file, int64_t begin, int64_t end) {
    const int64_t huge = 512 << 20, stretch = 16 << 20;
    begin = begin / stretch * stretch;
    end = end / stretch * stretch;
    if (file->file_bytes > huge && end > begin)
        posix_fadvise(file->descriptor, begin, end - begin, POSIX_FADV_DONTNEED);
}

static bool read_file(void *context, char *into, int64_t room, int64_t *bytes) {
    TextFile *file = context;
    bool ok = gzip_read(file->packed, file->path, into, room, bytes);
    int64_t offset = file->file_bytes ? gzoffset(file->packed) : 0;
    release_pages(file, file->file_offset, offset);
    file->file_offset = offset;
    return ok;
}

// Fetching and unpacking a large file takes up to half as long as parsing it. A pipe is left alone, since a
// thread that waits on one could not be stopped.
static bool read_unpacked(TextFile *file, char *into, size_t room, int64_t *bytes) {
    enum { LARGE = 4 << 20 };
    if (file->bytes_read > LARGE && file->file_bytes && !file->tried_ahead) {
        file->ahead = read_ahead_start(read_file, file);
        file->tried_ahead = true;
    }
    return file->ahead ? read_ahead_take(file->ahead, into, (int64_t)room, bytes)
                       : read_file(file, into, (int64_t)room, bytes);
}

static bool refill(TextFile *file, bool *ended) {
    size_t kept = file->raw_end - file->raw_begin;
    int64_t bytes = 0;
    memmove(file->raw, file->raw + file->raw_begin, kept);
    if (!read_unpacked(file, file->raw + kept, sizeof file->raw - kept, &bytes))
        return false;
    file->raw_begin = 0;
    file->raw_end = kept + (size_t)bytes;
    *ended = bytes == 0;
    return true;
}

static bool check_is_text(const TextFile *file) {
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
        if (strncasecmp(file->raw, others[i].start, strlen(others[i].start)) == 0)
            return refuse("%s is %s; save it as plain text, such as CSV, which may be gzipped", file->path,
                          others[i].what);
    return true;
}

bool text_file_open(TextFile *file, const char *path) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return refuse("%s is a folder, where a file is needed", path);
    file->path = path;
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (file->descriptor < 0)
        return refuse_or_fail(errno, "cannot open %s: %s", path, strerror(errno));
    file->packed = gzdopen(file->descriptor, "rb");
    if (!file->packed) {
        close(file->descriptor);
        return fail("out of memory");
    }
    file->file_bytes = status.st_size;
    gzbuffer(file->packed, sizeof file->raw);
    if (!refill(file, &(bool){false}))
        return false;
    const char *encoding = encoding_if_wide(file->raw, file->raw_end);
    file->converter = encoding ? iconv_open("UTF-8", encoding) : NULL;
    if ((intptr_t)file->converter == -1)
        return fail("cannot read %s as %s: memory ran out, or iconv lacks that encoding", path, encoding);
    file->encoding = encoding;
    file->raw_begin = file->raw_end >= 3 && memcmp(file->raw, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return check_is_text(file);
}

static bool read_wide(TextFile *file, char *into, size_t room, int64_t *bytes) {
    char *to = into;
    for (bool ended = false;;) {
        char *from = file->raw + file->raw_begin;
        size_t left = file->raw_end - file->raw_begin;
        bool invalid = iconv(file->converter, &from, &left, &to, &room) == (size_t)-1 && errno == EILSEQ;
        file->raw_begin = file->raw_end - left;
        *bytes = to - into;
        if (*bytes || (ended && !left))
            return true;
        if (invalid || ended)
            return refuse("%s starts as %s, but %s", file->path, file->encoding,
                          invalid ? "does not go on that way" : "is cut short in the middle of a character");
        if (!refill(file, &ended))
            return false;
    }
}

static bool read_decoded(TextFile *file, char *into, int64_t room, int64_t *bytes) {
    if (file->encoding)
        return read_wide(file, into, (size_t)room, bytes);
    if (file->raw_begin == file->raw_end)
        return read_unpacked(file, into, (size_t)room, bytes);
    *bytes = min64(room, (int64_t)(file->raw_end - file->raw_begin));
    memcpy(into, file->raw + file->raw_begin, (size_t)*bytes);
    file->raw_begin += (size_t)*bytes;
    return true;
}

// A zero byte would cut a number or a word short, unseen.
bool text_file_read(TextFile *file, char *into, int64_t room, int64_t *bytes) {
    if (!read_decoded(file, into, room, bytes))
        return false;
    const char *zero = memchr(into, 0, (size_t)*bytes);
    file->bytes_read += zero ? zero - into : *bytes;
    return !zero || refuse("%s is not text, or is damaged: it has a zero byte after %s others", file->path,
                           format_count(file->bytes_read).text);
}

void text_file_show_progress(const TextFile *file) {
    if (file->file_bytes)
        notice_transfer(path_name(file->path), min64(file->file_offset, file->file_bytes - 1),
                        file->file_bytes);
}

void text_file_close(TextFile *file) {
    read_ahead_stop(file->ahead);
    file->ahead = NULL;
    if (file->encoding)
        iconv_close(file->converter);
    if (file->packed) {
        gzclose(file->packed);
        notice_transfer(path_name(file->path), 0, 0);
    }
    file->packed = NULL;
    file->encoding = NULL;
}
