#include "datasets/fetch/download.h"

#include <inttypes.h>
#include <sha1.h>
#include <sha2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/environment.h"
#include "core/base/file.h"
#include "core/base/notice.h"
#include "core/base/text.h"
#include "datasets/fetch/retry.h"

typedef struct {
    const Download *wanted;
    AtomicFile file;
    SHA2_CTX sha256;
    SHA1_CTX sha1;
} Transfer;

static bool has_git_name(const Download *file) {
    return strlen(file->digest) == SHA1_DIGEST_STRING_LENGTH - 1;
}

static bool receive(void *context, int64_t offset, const char *data, int64_t bytes) {
    Transfer *transfer = context;
    const Download *wanted = transfer->wanted;
    if (offset + bytes > wanted->bytes)
        return refuse("it sent more than the %s bytes expected", format_count(wanted->bytes).text);
    const int64_t known = transfer->file.bytes - offset;
    if (known >= bytes)
        return true;
    data += known;
    bytes -= known;
    if (!atomic_append(&transfer->file, data, bytes))
        return false;
    if (has_git_name(wanted))
        SHA1Update(&transfer->sha1, (const uint8_t *)data, (size_t)bytes);
    else
        SHA256Update(&transfer->sha256, (const uint8_t *)data, (size_t)bytes);
    notice_transfer(wanted->name, transfer->file.bytes, wanted->bytes);
    return true;
}

static bool fetch_rest(Pool *pool, Transfer *transfer, const Request *request, Reply *reply) {
    const Download *wanted = transfer->wanted;
    bool answered = request_send(pool, request, reply), is_whole = transfer->file.bytes == wanted->bytes;
    notice_transfer(wanted->name, wanted->bytes, wanted->bytes);
    if (!answered)
        return is_whole && reply->trouble == TROUBLE_CUT;
    if (reply->status >= HTTP_FIRST_ERROR)
        return refuse("it answers %ld", reply->status);
    if (is_whole)
        return true;
    // Where only the end of the connection ends the body, libcurl cannot tell that it came early.
    bool has_length = reply_header(reply, "Content-Length") || reply_header(reply, "Transfer-Encoding");
    if (reply->status == HTTP_PARTIAL_CONTENT ? request->first_byte > 0 : !has_length)
        reply->trouble = TROUBLE_CUT;
    return refuse("it sent %s of %s bytes", format_count(transfer->file.bytes).text,
                  format_count(wanted->bytes).text);
}

// Each try starts from `address`, because the one that it redirects to may have expired.
static bool fetch(Transfer *transfer, const char *address, const char *token) {
    Request request = {.address = address, .token = token, .receive = receive, .context = transfer};
    Retry retry = {.name = transfer->wanted->name};
    for (;;) {
        Pool pool = {0};
        Reply reply;
        request.first_byte = transfer->file.bytes;
        bool ok = fetch_rest(&pool, transfer, &request, &reply);
        pool_free(&pool);
        if (ok)
            return true;
        if (reply.trouble == TROUBLE_CUT && transfer->file.bytes > request.first_byte)
            retry = (Retry){.name = retry.name, .was_reached = true};
        else if (!retry_wait(&retry, &reply))
            return false;
    }
}

static bool verify(Transfer *transfer) {
    const Download *wanted = transfer->wanted;
    char found[SHA256_DIGEST_STRING_LENGTH];
    if (has_git_name(wanted))
        SHA1End(&transfer->sha1, found);
    else
        SHA256End(&transfer->sha256, found);
    return strcmp(found, wanted->digest) == 0 ||
           refuse("its %s is %s, not %s", has_git_name(wanted) ? "Git hash" : "SHA-256", found,
                  wanted->digest);
}

bool download_address(const Download *file, const char *address, const char *token, const char *path) {
    Transfer transfer = {.wanted = file};
    char git_prefix[32];
    int length = snprintf(git_prefix, sizeof git_prefix, "blob %" PRId64, file->bytes);
    SHA256Init(&transfer.sha256);
    SHA1Init(&transfer.sha1);
    SHA1Update(&transfer.sha1, (const uint8_t *)git_prefix, (size_t)length + 1); // with its NUL
    note("downloading %s (%s)", address, format_bytes(file->bytes).text);
    return atomic_open(&transfer.file, path) &&
           atomic_finish(&transfer.file, fetch(&transfer, address, token) && verify(&transfer));
}

bool download(const Download *file, const char *mirrors, const char *folder) {
    static const char separators[] = " ,";
    Pool pool = {0};
    const char *path = pool_format(&pool, "%s/%s", folder, file->name), *reasons = path ? "" : NULL;
    bool ok = false;
    for (mirrors += strspn(mirrors, separators); *mirrors && reasons && !ok;
         mirrors += strspn(mirrors, separators)) {
        int length = (int)strcspn(mirrors, separators);
        const char *address = pool_format(&pool, "%.*s%s%s", length, mirrors,
                                          mirrors[length - 1] == '/' ? "" : "/", file->name);
        mirrors += length;
        ok = address && download_address(file, address, NULL, path);
        if (!ok) // another mirror cannot help a full disk
            reasons = error_last()->kind == ERROR_INPUT
                          ? pool_format(&pool, "%s\n  %s: %s", reasons, address, error_last()->message)
                          : NULL;
    }
    if (!ok && reasons)
        refuse("cannot download %s:%s", file->name, reasons);
    pool_free(&pool);
    return ok;
}

const char *download_mirrors(const char *usual) {
    const char *mirrors = environment_value("TRAINER_MIRROR");
    return mirrors ? mirrors : usual;
}
