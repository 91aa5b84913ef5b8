#include "datasets/hub/remote.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"
#include "datasets/fetch/retry.h"

bool is_hex(const char *text, size_t digits) {
    return text && strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

// A revision such as refs/pr/1 is one step of the address.
static const char *file_address(Pool *pool, const char *hub, const char *model, const char *revision,
                                const char *file) {
    const char *start = pool_format(pool, "%s%s/resolve/", hub, model);
    for (const char *slash = NULL; start && (slash = strchr(revision, '/')); revision = slash + 1)
        start = pool_format(pool, "%s%.*s%%2F", start, (int)(slash - revision), revision);
    return start ? pool_format(pool, "%s%s/%s", start, revision, file) : NULL;
}

static bool ask_once(Pool *pool, const Request *request, Reply *reply) {
    return request_send(pool, request, reply) &&
           (!reply_is_busy(reply) || refuse("it answers %ld", reply->status));
}

static bool ask_patiently(Pool *pool, const Request *request, Retry *retry, Reply *reply) {
    while (!ask_once(pool, request, reply))
        if (!retry_wait(retry, reply))
            return false;
    return true;
}

// The hub describes a large file as it redirects to where that is stored. Other redirects are followed.
static bool ask(Pool *pool, const char *hub, const RemoteFile *remote, Reply *reply) {
    Request request = {.address = remote->address};
    Retry retry = {.name = remote->download.name};
    for (int turn = 0; turn <= MOST_REDIRECTS; turn++) {
        request.token = starts_with(request.address, hub) ? remote->token.text : NULL;
        if (!ask_patiently(pool, &request, &retry, reply))
            return false;
        if (!reply->redirect || reply_header(reply, "X-Linked-Size"))
            return true;
        request.address = reply->redirect;
    }
    return refuse("it gave more than %d redirects", MOST_REDIRECTS);
}

static bool explain_refusal(const char *model, const RemoteFile *remote, long status) {
    refuse("%s answers %ld: %s does not exist, or is private or gated; check the name, and ", remote->address,
           status, model);
    if (remote->token.text)
        error_append("that %s is valid and gives access to it", remote->token.origin);
    else
        error_append("set HF_TOKEN to a token that gives access to it, or run hf auth login");
    return false;
}

static bool explain_status(const char *model, const char *revision, RemoteFile *remote, const Reply *reply) {
    const char *code = reply_header(reply, "X-Error-Code"), *file = remote->download.name;
    code = code ? code : "";
    if (reply->status == HTTP_UNAUTHORISED || reply->status == HTTP_FORBIDDEN)
        return explain_refusal(model, remote, reply->status);
    if (reply->status != HTTP_NOT_FOUND)
        return refuse("%s answers %ld", remote->address, reply->status);
    // Mirrors give no code. Any other says that the hub never looked for the file.
    remote->absent = !*code || strcmp(code, "EntryNotFound") == 0;
    if (strcmp(code, "EntryNotFound") == 0)
        return refuse("%s has no %s; weights in another format, or in several files, cannot be read", model,
                      file);
    if (strcmp(code, "RevisionNotFound") == 0)
        return refuse("%s has no branch, tag or commit '%s'", model, revision);
    return refuse("%s answers 404: there is no model %s, or it has no %s", remote->address, model, file);
}

// The digest and the commit become names in the cache, so nothing but their digits is accepted.
static bool read_description(Pool *pool, const Reply *reply, RemoteFile *remote) {
    const char *tag = reply_header(reply, "X-Linked-ETag"), *size = reply_header(reply, "X-Linked-Size");
    tag = tag ? tag : reply_header(reply, "ETag");
    size = size ? size : reply_header(reply, "Content-Length");
    tag = tag ? tag + strspn(tag, "W/\"") : "";
    const char *digest = remote->download.digest = pool_format(pool, "%.*s", (int)strcspn(tag, "\""), tag);
    if (!digest)
        return false;
    remote->download.bytes = size && isdigit((unsigned char)*size) ? strtoll(size, NULL, 10) : -1;
    return (remote->commit && remote->download.bytes >= 0 &&
            (is_hex(digest, SHA256_DIGITS) || is_hex(digest, COMMIT_DIGITS))) ||
           refuse("%s does not state the file's commit, size and hash as a hub does; check HF_ENDPOINT",
                  remote->address);
}

bool remote_describe(Pool *pool, const char *model, const char *revision, const char *file,
                     RemoteFile *remote) {
    const char *hub = hub_address(pool);
    Reply reply;
    *remote = (RemoteFile){.address = hub ? file_address(pool, hub, model, revision, file) : NULL,
                           .download.name = file};
    if (!remote->address || !hub_token(pool, &remote->token))
        return false;
    if (!ask(pool, hub, remote, &reply)) {
        error_prepend("cannot reach %s: ", remote->address);
        return false;
    }
    const char *commit = reply_header(&reply, "X-Repo-Commit");
    remote->commit = is_hex(commit, COMMIT_DIGITS) ? commit : NULL;
    return reply.status == HTTP_OK || reply.redirect ? read_description(pool, &reply, remote)
                                                     : explain_status(model, revision, remote, &reply);
}

bool remote_download(const RemoteFile *remote, const char *path) {
    if (download_address(&remote->download, remote->address, remote->token.text, path))
        return true;
    error_prepend("cannot download %s: ", remote->address);
    return false;
}
