// One request over HTTP.
#pragma once

#include "core/base/pool.h"

enum { MOST_REDIRECTS = 10 };

enum {
    HTTP_OK = 200,
    HTTP_PARTIAL_CONTENT = 206,
    HTTP_FIRST_ERROR = 400,
    HTTP_UNAUTHORISED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_TIMEOUT = 408,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_FIRST_SERVER_ERROR = 500,
};

// How far a request that failed had come.
typedef enum {
    TROUBLE_LASTING,     // asking again would change nothing
    TROUBLE_UNREACHABLE, // there was no connection
    TROUBLE_CUT,         // the connection broke or stalled
} Trouble;

typedef struct {
    long status;
    const char *redirect; // a whole address, or NULL
    const char **headers; // "Name: value", of the last reply where redirects are followed
    int header_count;
    int64_t retry_after; // the seconds that the server asks for, or -1
    Trouble trouble;
} Reply;

typedef struct {
    const char *address;
    const char *token; // may be NULL, and does not follow a redirect to another host
    int64_t first_byte;
    // Gets the body of a reply that is no error, and its place in the file. Without it the request is a HEAD,
    // and follows no redirect.
    bool (*receive)(void *context, int64_t offset, const char *data, int64_t bytes);
    void *context;
} Request;

// Any status is a success.
bool request_send(Pool *pool, const Request *request, Reply *reply);

// NULL where the reply lacks it.
const char *reply_header(const Reply *reply, const char *name);

// 408, 429 and 5xx, which say nothing of the file.
bool reply_is_busy(const Reply *reply);
