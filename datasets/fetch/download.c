#include "datasets/fetch/download.h"

#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <sha1.h>
#include <sha2.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base/file.h"
#include "core/base/notice.h"
#include "core/base/text.h"

enum { CONNECT_SECONDS = 15, STALL_SECONDS = 60, STALL_BYTES_PER_SECOND = 100, MOST_REDIRECTS = 10 };
enum { MOST_HEADERS = 1000 };

typedef struct {
    const Download *wanted;
    AtomicFile file;
    SHA2_CTX sha256;
    SHA1_CTX sha1;
    bool stopped; // by us, with the error set
} Transfer;

static bool has_git_name(const Download *file) {
    return strlen(file->digest) == SHA1_DIGEST_STRING_LENGTH - 1;
}

static size_t receive(char *data, size_t size, size_t count, void *context) {
    Transfer *transfer = context;
    const Download *wanted = transfer->wanted;
    int64_t bytes = (int64_t)(size * count);
    transfer->stopped =
        transfer->file.bytes + bytes > wanted->bytes
            ? !refuse("it sent more than the %s bytes expected", format_count(wanted->bytes).text)
            : !atomic_append(&transfer->file, data, bytes);
    if (has_git_name(wanted))
        SHA1Update(&transfer->sha1, (const uint8_t *)data, (size_t)bytes);
    else
        SHA256Update(&transfer->sha256, (const uint8_t *)data, (size_t)bytes);
    notice_transfer(wanted->name, transfer->file.bytes, wanted->bytes);
    return transfer->stopped ? 0 : (size_t)bytes;
}

// libcurl copies the text, which can fail.
static bool set_text(CURL *curl, CURLoption option, const char *text) {
    return curl_easy_setopt(curl, option, text) == CURLE_OK;
}

static bool redirect_only_to_http(CURL *curl) {
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    return set_text(curl, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
#else
    return curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS)) ==
           CURLE_OK;
#endif
}

// libcurl keeps a bearer token from the hosts that it is redirected to.
static CURL *request_new(const char *address, const char *token) {
    CURL *curl = curl_easy_init();
    if (!curl || !set_text(curl, CURLOPT_URL, address) ||
        !set_text(curl, CURLOPT_USERAGENT, "trainer/" TRAINER_VERSION) ||
        !set_text(curl, CURLOPT_XOAUTH2_BEARER, token) || !redirect_only_to_http(curl)) {
        fail("cannot start libcurl; memory may have run out");
        curl_easy_cleanup(curl);
        return NULL;
    }
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, (long)STALL_BYTES_PER_SECOND);
    if (token)
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    return curl;
}

// `*stopped` says that a callback ended the request, and has set the error.
static bool request_perform(CURL *curl, const bool *stopped) {
    char problem[CURL_ERROR_SIZE] = "";
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, problem);
    errno = 0;
    CURLcode status = curl_easy_perform(curl);
    if (status == CURLE_COULDNT_RESOLVE_HOST && errno == ENOMEM)
        status = CURLE_OUT_OF_MEMORY;
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    if (status == CURLE_OK || *stopped)
        return status == CURLE_OK;
    return status == CURLE_OUT_OF_MEMORY ? fail("out of memory")
                                         : refuse("%s", *problem ? problem : curl_easy_strerror(status));
}

static bool fetch(Transfer *transfer, const char *address, const char *token) {
    CURL *curl = request_new(address, token);
    if (!curl)
        return false;
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    bool ok = request_perform(curl, &transfer->stopped);
    curl_easy_cleanup(curl);
    notice_transfer(transfer->wanted->name, transfer->wanted->bytes, transfer->wanted->bytes);
    return ok;
}

static bool verify(Transfer *transfer) {
    const Download *wanted = transfer->wanted;
    char found[SHA256_DIGEST_STRING_LENGTH];
    if (has_git_name(wanted))
        SHA1End(&transfer->sha1, found);
    else
        SHA256End(&transfer->sha256, found);
    if (transfer->file.bytes != wanted->bytes)
        return refuse("it sent %s of %s bytes", format_count(transfer->file.bytes).text,
                      format_count(wanted->bytes).text);
    return strcmp(found, wanted->digest) == 0 ||
           refuse("its %s is %s, not %s", has_git_name(wanted) ? "Git hash" : "SHA-256", found,
                  wanted->digest);
}

bool download_address(const Download *file, const char *address, const char *token, const char *path) {
    Transfer transfer = {file};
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
    const char *mirrors = getenv("TRAINER_MIRROR");
    return mirrors && *mirrors ? mirrors : usual;
}

typedef struct {
    Pool *pool;
    Reply *reply;
    bool stopped;
} Question;

static size_t receive_header(char *line, size_t size, size_t count, void *context) {
    Question *question = context;
    Reply *reply = question->reply;
    int length = (int)(size * count);
    while (length > 0 && isspace((unsigned char)line[length - 1]))
        length--;
    const char *header = pool_format(question->pool, "%.*s", length, line);
    question->stopped =
        reply->header_count == MOST_HEADERS
            ? !refuse("it sent more than %d headers", MOST_HEADERS)
            : !header || !POOL_APPEND(question->pool, reply->headers, reply->header_count, header);
    return question->stopped ? 0 : size * count;
}

bool download_ask(Pool *pool, const char *address, const char *token, Reply *reply) {
    *reply = (Reply){0};
    Question question = {pool, reply};
    const char *redirect = NULL;
    CURL *curl = request_new(address, token);
    if (!curl)
        return false;
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &question);
    bool ok = request_perform(curl, &question.stopped);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
    if (ok && redirect) {
        reply->redirect = pool_format(pool, "%s", redirect);
        ok = reply->redirect && (starts_with(redirect, "https://") || starts_with(redirect, "http://") ||
                                 refuse("it redirects to something other than HTTP"));
    }
    curl_easy_cleanup(curl);
    return ok;
}

const char *reply_header(const Reply *reply, const char *name) {
    size_t length = strlen(name);
    for (int i = 0; i < reply->header_count; i++) {
        const char *header = reply->headers[i];
        if (strncasecmp(header, name, length) == 0 && header[length] == ':')
            return header + length + 1 + strspn(header + length + 1, " \t");
    }
    return NULL;
}
