#include "datasets/gunzip.h"

#include <errno.h>
#include <string.h>
#include <zlib.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "datasets/cache.h"

static bool gunzip(Preparation *out, const void *context) {
    static const int64_t most_bytes = (int64_t)4 << 30; // twenty times any set that comes packed
    const InputFile *original = context;
    char buffer[64 << 10];
    gzFile packed = gzopen(original->path, "rbe");
    bool ok = packed || fail("cannot open %s: %s", original->path, strerror(errno));
    for (int got = 1, status = Z_OK; ok && got > 0;) {
        got = gzread(packed, buffer, sizeof buffer);
        gzerror(packed, &status);
        if (status != Z_OK)
            ok = refuse("%s is %s; get it again", original->path,
                        status == Z_BUF_ERROR ? "cut short" : "damaged");
        else if (out->file.bytes > most_bytes)
            ok = refuse("%s unpacks to more than the limit of %s", original->path,
                        format_bytes(most_bytes).text);
        else
            ok = preparation_append(out, buffer, got);
        notice_transfer(path_name(original->path),
                        ok && got ? min64(gzoffset(packed), original->bytes - 1) : original->bytes,
                        original->bytes);
    }
    if (packed)
        gzclose(packed);
    return ok;
}

bool gunzip_if_packed(InputFile *file) {
    unsigned char magic[3] = {0};
    if (!input_read(file, 0, magic, min64(sizeof magic, file->bytes)))
        return false;
    return memcmp(magic, "\x1f\x8b\x08", sizeof magic) != 0 ||
           cache_replace(file, "unpacked 1", gunzip, file);
}
