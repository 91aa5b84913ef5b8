#include "datasets/cache/gunzip.h"

#include <errno.h>
#include <string.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "datasets/cache/cache.h"

bool gzip_read(gzFile file, const char *path, char *into, int64_t room, int64_t *bytes) {
    int status = Z_OK;
    *bytes = gzread(file, into, (unsigned)min64(room, 1 << 30));
    gzerror(file, &status);
    if (status == Z_ERRNO || status == Z_MEM_ERROR)
        return fail("cannot read %s: %s", path, strerror(errno));
    return status == Z_OK ||
           refuse("%s is %s; get it again", path, status == Z_BUF_ERROR ? "cut short" : "damaged");
}

static bool gunzip(Preparation *out, const void *context) {
    static const int64_t most_bytes = (int64_t)4 << 30; // twenty times any set that comes packed
    const InputFile *original = context;
    char buffer[64 << 10];
    gzFile packed = gzopen(original->path, "rbe");
    bool ok = packed || fail("cannot open %s: %s", original->path, strerror(errno));
    for (int64_t got = 1; ok && got > 0;) {
        ok = gzip_read(packed, original->path, buffer, sizeof buffer, &got) &&
             (out->file.bytes <= most_bytes || refuse("%s unpacks to more than the limit of %s",
                                                      original->path, format_bytes(most_bytes).text)) &&
             preparation_append(out, buffer, got);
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
           cache_replace(file, (CacheKey){.kind = "unpacked 1"}, gunzip, file);
}
