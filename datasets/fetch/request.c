#include "datasets/fetch/request.h"

#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base/text.h"
#include "datasets/fetch/certificates.h"

enum { CONNECT_SECONDS = 15, STALL_SECONDS = 60, STALL_BYTES_PER_SECOND = 100, MOST_HEADERS = 1000 };

typedef struct {
    Pool *pool;
    const Request *request;
    Reply *reply;
    CURL *curl;
    int64_t received;
    bool stopped; // by a callback, which has set the error
} Exchange;

const char *reply_header(const Reply *reply, const char *name) {
    size_t length = strlen(name);
    for (int i = 0; i < reply->header_count; i++) {
        const char *header = reply->headers[i];
        if (strncasecmp(header, name, length) == 0 && header[length] == ':')
            return header + length + 1 + strspn(header + length + 1, " \t");
    }
    return NULL;
}

bool reply_is_busy(const Reply *reply) {
    return reply->status == HTTP_TIMEOUT || reply->status == HTTP_TOO_MANY_REQUESTS ||
           reply->status >= HTTP_FIRST_SERVER_ERROR;
}

static size_t receive_header(char *line, size_t size, size_t count, void *context) {
    Exchange *exchange = context;
    Reply *reply = exchange->reply;
    int length = (int)(size * count);
    while (length > 0 && isspace((unsigned char)line[length - 1]))
        length--;
    const char *header = pool_format(exchange->pool, "%.*s", length, line);
    if (header && starts_with(header, "HTTP/"))
        *reply = (Reply){0};
    const bool has_room =
        reply->header_count < MOST_HEADERS || refuse("it sent more than %d headers", MOST_HEADERS);
    exchange->stopped =
        !has_room || !header || !POOL_APPEND(exchange->pool, reply->headers, reply->header_count, header);
    return exchange->stopped ? 0 : size * count;
}

// A server may ignore a range, and send the file from its start.
static size_t receive_body(char *data, size_t size, size_t count, void *context) {
    Exchange *exchange = context;
    const Request *request = exchange->request;
    const int64_t bytes = (int64_t)(size * count);
    long status = 0;
    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status >= HTTP_FIRST_ERROR)
        return 0;
    int64_t offset = (status == HTTP_PARTIAL_CONTENT ? request->first_byte : 0) + exchange->received;
    exchange->received += bytes;
    exchange->stopped = !request->receive(request->context, offset, data, bytes);
    return exchange->stopped ? 0 : (size_t)bytes;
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

static bool trust(CURL *curl, const Certificates *certificates) {
    const char *bundle = *certificates->bundle ? certificates->bundle : NULL, *folder = certificates->folder;
    return (!bundle && !folder) ||
           (set_text(curl, CURLOPT_CAINFO, bundle) && set_text(curl, CURLOPT_PROXY_CAINFO, bundle) &&
            (!folder ||
             (set_text(curl, CURLOPT_CAPATH, folder) && set_text(curl, CURLOPT_PROXY_CAPATH, folder))));
}

// libcurl keeps a bearer token from the hosts that it is redirected to.
static bool set_options(Exchange *exchange, const Certificates *certificates) {
    const Request *request = exchange->request;
    CURL *curl = exchange->curl;
    if (!curl || !set_text(curl, CURLOPT_URL, request->address) ||
        !set_text(curl, CURLOPT_USERAGENT, "trainer/" TRAINER_VERSION) ||
        !set_text(curl, CURLOPT_XOAUTH2_BEARER, request->token) || !redirect_only_to_http(curl) ||
        !trust(curl, certificates) ||
        (request->first_byte &&
         !set_text(curl, CURLOPT_RANGE, format_short("%" PRId64 "-", request->first_byte).text)))
        return fail("cannot start libcurl; memory may have run out");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, (long)STALL_BYTES_PER_SECOND);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, exchange);
    if (request->token)
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    if (request->receive) {
        curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
        curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    } else {
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
        curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)STALL_SECONDS);
    }
    return true;
}

static Trouble trouble_of(CURL *curl, CURLcode code) {
    long tunnel = 0, sent = 0;
    curl_easy_getinfo(curl, CURLINFO_HTTP_CONNECTCODE, &tunnel);
    curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent);
    if (tunnel >= HTTP_FIRST_ERROR) // a proxy's word on the server behind it
        return reply_is_busy(&(Reply){.status = tunnel}) ? TROUBLE_CUT : TROUBLE_LASTING;
    switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
        return TROUBLE_UNREACHABLE;
    case CURLE_OPERATION_TIMEDOUT:
        return sent ? TROUBLE_CUT : TROUBLE_UNREACHABLE;
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return TROUBLE_CUT;
    default:
        return TROUBLE_LASTING;
    }
}

// The hub gives its wait as `RateLimit: "resolvers";r=0;t=SECONDS`, and sends that with other replies too.
static int64_t seconds_asked(CURL *curl, const Reply *reply) {
    const char *limit = reply->status == HTTP_TOO_MANY_REQUESTS ? reply_header(reply, "RateLimit") : NULL;
    const char *reset = limit ? strstr(limit, ";r=0;t=") : NULL, *after = reply_header(reply, "Retry-After");
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
    if (seconds > 0 || (after && strcmp(after, "0") == 0))
        return seconds;
    return reset ? strtoll(strrchr(reset, '=') + 1, NULL, 10) : -1;
}

static bool explain(CURLcode code, const char *problem, const Certificates *certificates) {
    if (code == CURLE_OUT_OF_MEMORY)
        return fail("out of memory");
    refuse("%s", *problem ? problem : curl_easy_strerror(code));
    if (code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE)
        return false;
    if (certificates->variable)
        error_append("; %s chose the certificates to trust", certificates->variable);
    else
        error_append("; SSL_CERT_FILE names other certificates to trust");
    return false;
}

static bool perform(Exchange *exchange, const Certificates *certificates) {
    CURL *curl = exchange->curl;
    Reply *reply = exchange->reply;
    char problem[CURL_ERROR_SIZE] = "";
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, problem);
    errno = 0;
    CURLcode code = curl_easy_perform(curl);
    if (code == CURLE_COULDNT_RESOLVE_HOST && errno == ENOMEM)
        code = CURLE_OUT_OF_MEMORY;
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    reply->retry_after = seconds_asked(curl, reply);
    if (exchange->stopped)
        return false;
    if (code == CURLE_OK || (code == CURLE_WRITE_ERROR && reply->status >= HTTP_FIRST_ERROR))
        return true;
    reply->trouble = trouble_of(curl, code);
    return explain(code, problem, certificates);
}

static bool read_redirect(const Exchange *exchange) {
    const char *redirect = NULL;
    curl_easy_getinfo(exchange->curl, CURLINFO_REDIRECT_URL, &redirect);
    if (!redirect)
        return true;
    exchange->reply->redirect = pool_text(exchange->pool, redirect);
    return exchange->reply->redirect &&
           (starts_with(redirect, "https://") || starts_with(redirect, "http://") ||
            refuse("it redirects to something other than HTTP"));
}

bool request_send(Pool *pool, const Request *request, Reply *reply) {
    const Certificates certificates = certificates_find("");
    *reply = (Reply){.retry_after = -1};
    Exchange exchange = {.pool = pool, .request = request, .reply = reply, .curl = curl_easy_init()};
    bool ok = set_options(&exchange, &certificates) && perform(&exchange, &certificates) &&
              read_redirect(&exchange);
    curl_easy_cleanup(exchange.curl);
    return ok;
}
