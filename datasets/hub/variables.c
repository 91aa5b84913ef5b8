#include "datasets/hub/variables.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "core/base/environment.h"
#include "core/base/file.h"
#include "core/base/path.h"

enum { LARGEST_TOKEN_FILE = 1 << 16 };

const char *hub_address(Pool *pool) {
    const char *given = environment_value("HF_ENDPOINT"), *address = given ? given : "https://huggingface.co";
    int length = (int)strlen(address);
    while (length > 0 && address[length - 1] == '/')
        length--;
    return pool_format(pool, "%.*s/", length, address);
}

// `given`, or else `name` in the client's home folder. `*path` is NULL where there is no home.
static bool find_path(Pool *pool, const char *given, const char *name, const char **path) {
    static const struct {
        const char *variable, *rest;
    } homes[] = {{.variable = "HF_HOME", .rest = ""},
                 {.variable = "XDG_CACHE_HOME", .rest = "/huggingface"},
                 {.variable = "HOME", .rest = "/.cache/huggingface"}};
    *path = NULL;
    for (int i = 0; !given && i < COUNT_OF(homes); i++) {
        const char *home = environment_value(homes[i].variable);
        if (home && !(given = pool_format(pool, "%s%s/%s", home, homes[i].rest, name)))
            return false;
    }
    return !given || (*path = path_resolve(pool, NULL, given));
}

const char *hub_cache_folder(Pool *pool) {
    const char *path = NULL;
    if (find_path(pool, ENVIRONMENT_FIRST("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE").value, "hub", &path) &&
        !path)
        refuse("there is no home folder to keep models in; set HF_HOME");
    return path;
}

static bool is_on(Variable variable) {
    static const char *const yes[] = {"1", "on", "yes", "true"};
    for (int i = 0; variable.value && i < COUNT_OF(yes); i++)
        if (strcasecmp(variable.value, yes[i]) == 0)
            return true;
    return false;
}

const char *hub_offline_by(void) {
    const Variable offline = ENVIRONMENT_FIRST("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
    return is_on(offline) ? offline.name : NULL;
}

// A pasted token often ends with a new line.
static bool read_token(Pool *pool, const char *origin, const char *given, HubToken *token) {
    given += strspn(given, BLANKS);
    size_t length = strcspn(given, BLANKS);
    if (given[length + strspn(given + length, BLANKS)])
        return refuse("%s holds more than one word", origin);
    *token =
        (HubToken){.text = length ? pool_format(pool, "%.*s", (int)length, given) : NULL, .origin = origin};
    return !length || token->text;
}

// In a home that a group shares, the file may be another user's, and public models need none.
static bool read_token_file(Pool *pool, HubToken *token) {
    const char *path = NULL;
    if (!find_path(pool, environment_value("HF_TOKEN_PATH"), "token", &path))
        return false;
    if (!path || access(path, R_OK) != 0)
        return true;
    const char *text = file_read_all(pool, path, LARGEST_TOKEN_FILE, &(int64_t){0});
    return text && read_token(pool, path, text, token);
}

bool hub_token(Pool *pool, HubToken *token) {
    const Variable given = ENVIRONMENT_FIRST("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    *token = (HubToken){0};
    return (!given.value || read_token(pool, given.name, given.value, token)) &&
           (token->text || is_on(ENVIRONMENT_FIRST("HF_HUB_DISABLE_IMPLICIT_TOKEN")) ||
            read_token_file(pool, token));
}
