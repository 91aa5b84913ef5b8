#include "datasets/download.h"

#include <curl/curl.h>
#include <sha2.h>
#include <string.h>

#include "core/base/file.h"
#include "core/base/notice.h"
#include "core/base/text.h"

enum { CONNECT_SECONDS = 15, STALL_SECONDS = 60, STALL_BYTES_PER_SECOND = 100, MOST_REDIRECTS = 10 };

typedef struct {
    const Download *wanted;
    AtomicFile file;
    SHA2_CTX digest;
    bool stopped; // by us, with the error set
} Transfer;

static size_t receive(char *data, size_t size, size_t count, void *context) {
    Transfer *transfer = context;
    const Download *wanted = transfer->wanted;
    int64_t bytes = (int64_t)(size * count);
    transfer->stopped =
        transfer->file.bytes + bytes > wanted->bytes
            ? !refuse("it sent more than the %s bytes expected", format_count(wanted->bytes).text)
            : !atomic_append(&transfer->file, data, bytes);
    SHA256Update(&transfer->digest, (const uint8_t *)data, (size_t)bytes);
    notice_transfer(wanted->name, transfer->file.bytes, wanted->bytes);
    return transfer->stopped ? 0 : (size_t)bytes;
}

static bool fetch(Transfer *transfer, const char *address) {
    char problem[CURL_ERROR_SIZE] = "";
    CURL *curl = curl_easy_init();
    if (!curl)
        return fail("cannot start libcurl");
    curl_easy_setopt(curl, CURLOPT_URL, address);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "trainer/" TRAINER_VERSION);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, (long)STALL_BYTES_PER_SECOND);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, problem);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    CURLcode status = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    notice_transfer(transfer->wanted->name, transfer->wanted->bytes, transfer->wanted->bytes);
    return status == CURLE_OK ||
           (!transfer->stopped && refuse("%s", *problem ? problem : curl_easy_strerror(status)));
}

static bool verify(Transfer *transfer) {
    char found[SHA256_DIGEST_STRING_LENGTH];
    SHA256End(&transfer->digest, found);
    if (transfer->file.bytes != transfer->wanted->bytes)
        return refuse("it sent %s of %s bytes", format_count(transfer->file.bytes).text,
                      format_count(transfer->wanted->bytes).text);
    return strcmp(found, transfer->wanted->sha256) == 0 ||
           refuse("its SHA-256 is %s, not %s", found, transfer->wanted->sha256);
}

static bool try_mirror(const Download *file, const char *address, const char *path) {
    Transfer transfer = {file};
    SHA256Init(&transfer.digest);
    note("downloading %s (%s)", address, format_bytes(file->bytes).text);
    return atomic_open(&transfer.file, path) &&
           atomic_finish(&transfer.file, fetch(&transfer, address) && verify(&transfer));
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
        ok = address && try_mirror(file, address, path);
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
