#include "datasets/cache/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/encoding.h"
#include "core/base/file.h"
#include "core/base/hash.h"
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
    bool ok = gzip_read(file->packed, file->origin.name, into, room, bytes);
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
        {"PAR1\x15", "a Parquet file that is cut short, packed, or in a pipe"},
        {"\x93NUMPY", "a NumPy array"},
        {"BZh91AY", "packed with bzip2"},
        {"\xfd\x37zXZ", "packed with xz"},
        {"\x28\xb5\x2f\xfd", "packed with zstd"},
        {"<!DOCTYPE", "a web page"},
    };
    for (int i = 0; i < COUNT_OF(others); i++)
        if (strncasecmp(file->raw, others[i].start, strlen(others[i].start)) == 0)
            return refuse("%s is %s; save it as plain text, such as CSV, which may be gzipped",
                          file->origin.name, others[i].what);
    return true;
}

bool read_encoding(const Option *option, Node *node, void *value) {
    Encoding *encoding = value;
    *encoding = (Encoding){.is_certain = node->document->is_argument};
    if (node_is_word(node, "auto"))
        return true;
    if (!read_text(option, node, (void *)&encoding->name))
        return false;
    iconv_t converter = iconv_open(UTF8, encoding->name);
    if ((intptr_t)converter == -1)
        return errno == EINVAL ? node_refuse(node, "iconv does not know '%.100s'; 'iconv -l' lists the names",
                                             encoding->name)
                               : fail("out of memory");
    iconv_close(converter);
    return true;
}

uint64_t encoding_hash(Encoding encoding) {
    return encoding.name ? hash_of(encoding.name, strlen(encoding.name)) + encoding.is_certain : 0;
}

static const char *choose_encoding(Encoding given, const char *text, size_t bytes) {
    return given.name && given.is_certain
               ? given.name
               : encoding_of(text, bytes, given.name ? given.name : USUAL_OTHER_ENCODING);
}

const char *line_to_utf8(Pool *pool, Encoding encoding, const char *line) {
    size_t bytes = strlen(line);
    const char *name = choose_encoding(encoding, line, bytes);
    return name ? text_to_utf8(pool, name, line, &bytes) : line;
}

char *text_read_whole(Pool *pool, const char *path, Encoding encoding, int64_t limit) {
    struct stat status;
    int64_t stored = 0;
    const bool is_file = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    char *text = (is_file ? file_read_whole : file_read_all)(pool, path, limit, &stored);
    if (!text)
        return NULL;
    size_t bytes = (size_t)stored;
    const char *name = starts_with(text, UTF8_MARK) ? UTF8 : choose_encoding(encoding, text, bytes);
    if (name && strcmp(name, UTF8) != 0 && !(text = text_to_utf8(pool, name, text, &bytes)))
        return NULL;
    if (strlen(text) == bytes && utf8_prefix(text, bytes) == bytes)
        return text + (starts_with(text, UTF8_MARK) ? strlen(UTF8_MARK) : 0);
    refuse("%s is not text in one encoding", path);
    return NULL;
}

// From the first `bytes` of what is waiting.
static bool settle_encoding(TextFile *file, size_t bytes) {
    const TextOrigin *origin = &file->origin;
    file->encoding = choose_encoding(origin->encoding, file->raw + file->raw_begin, bytes);
    if (!file->encoding || strcmp(file->encoding, UTF8) == 0)
        return true;
    file->converter = iconv_open(UTF8, file->encoding);
    file->converts = (intptr_t)file->converter != -1;
    if (!file->converts)
        return fail("cannot read %s as %s: memory ran out, or iconv lacks that encoding", origin->name,
                    file->encoding);
    return origin->encoding.name || strcmp(file->encoding, USUAL_OTHER_ENCODING) != 0 ||
           notes_add(origin->notes,
                     "%s is not UTF-8, so it is read as " USUAL_OTHER_ENCODING "; for another encoding, set "
                     "data.encoding, as in data.encoding=cp1251",
                     origin->name);
}

bool text_file_open(TextFile *file, const TextOrigin *origin) {
    enum { LONGEST_MARK = 4 };
    const char *path = origin->path ? origin->path : origin->name;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return refuse("%s is a folder, where a file is needed", origin->name);
    file->origin = *origin;
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (file->descriptor < 0)
        return refuse_or_fail(errno, "cannot open %s: %s", origin->name, strerror(errno));
    file->packed = gzdopen(file->descriptor, "rb");
    if (!file->packed) {
        close(file->descriptor);
        return fail("out of memory");
    }
    file->file_bytes = status.st_size;
    gzbuffer(file->packed, sizeof file->raw);
    if (!refill(file, &(bool){false}) || !check_is_text(file))
        return false;
    const size_t start = (size_t)min64(LONGEST_MARK, (int64_t)file->raw_end);
    const bool is_marked = start >= 3 && memcmp(file->raw, UTF8_MARK, 3) == 0;
    file->raw_begin = is_marked ? 3 : 0;
    file->encoding = is_marked ? UTF8 : NULL;
    return is_marked ||
           settle_encoding(file, (file->raw[0] & 0x80) || !file->raw[0] || !file->raw[1] ? file->raw_end : 0);
}

// As much of what is waiting as can be decoded. `*is_stuck` is set where more bytes could not help.
static size_t decode_some(TextFile *file, char *into, size_t room, bool *is_stuck) {
    char *from = file->raw + file->raw_begin, *to = into;
    size_t left = file->raw_end - file->raw_begin;
    if (file->converts) {
        *is_stuck = iconv(file->converter, &from, &left, &to, &room) == (size_t)-1 && errno == EILSEQ;
        file->raw_begin = file->raw_end - left;
        return (size_t)(to - into);
    }
    const size_t bytes = (file->encoding ? utf8_prefix : ascii_prefix)(from, left < room ? left : room);
    memcpy(into, from, bytes);
    file->raw_begin += bytes;
    *is_stuck = left >= LONGEST_CHARACTER || (left > 1 && !is_continuation(from[left - 1]));
    return bytes;
}

static bool read_decoded(TextFile *file, char *into, int64_t room, int64_t *bytes) {
    for (bool ended = false, is_stuck = false;;) {
        *bytes = (int64_t)decode_some(file, into, (size_t)room, &is_stuck);
        const size_t left = file->raw_end - file->raw_begin;
        if (*bytes || (ended && !left))
            return true;
        if (file->converts && !is_stuck && ended)
            return refuse("%s starts as %s, but is cut short in the middle of a character", file->origin.name,
                          file->encoding);
        if (file->encoding && !is_stuck && ended) { // as `head -c` leaves a corpus
            file->raw_begin = file->raw_end;
            return notes_add(file->origin.notes,
                             "%s is cut short in the middle of a character, which is left out",
                             file->origin.name);
        }
        if (file->encoding && is_stuck)
            return refuse("%s starts as %s, but does not go on that way after %s bytes; save it all in one "
                          "encoding, or name it with data.encoding",
                          file->origin.name, file->encoding, format_count(file->bytes_read).text);
        if (!(is_stuck || ended ? settle_encoding(file, left) : refill(file, &ended)))
            return false;
    }
}

// A zero byte would cut a number or a word short, unseen.
bool text_file_read(TextFile *file, char *into, int64_t room, int64_t *bytes) {
    if (!read_decoded(file, into, room, bytes))
        return false;
    const char *zero = memchr(into, 0, (size_t)*bytes);
    file->bytes_read += zero ? zero - into : *bytes;
    return !zero || refuse("%s is not text, or is damaged: it has a zero byte after %s others",
                           file->origin.name, format_count(file->bytes_read).text);
}

void text_file_show_progress(const TextFile *file) {
    if (file->file_bytes)
        notice_transfer(path_name(file->origin.name), min64(file->file_offset, file->file_bytes - 1),
                        file->file_bytes);
}

void text_file_close(TextFile *file) {
    read_ahead_stop(file->ahead);
    file->ahead = NULL;
    if (file->converts)
        iconv_close(file->converter);
    if (file->packed) {
        gzclose(file->packed);
        notice_transfer(path_name(file->origin.name), 0, 0);
    }
    file->packed = NULL;
    file->converts = false;
}
