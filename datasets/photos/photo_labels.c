#include "datasets/photos/photo_labels.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#include "core/base/encoding.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"

static pcre2_code *compile(const char *pattern) {
    int problem = 0;
    uint32_t groups = 0;
    PCRE2_SIZE place = 0;
    PCRE2_UCHAR message[200];
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | PCRE2_UCP,
                                     &problem, &place, NULL);
    if (!code) {
        pcre2_get_error_message(problem, message, sizeof message);
        if (problem == PCRE2_ERROR_HEAP_FAILED)
            fail("out of memory");
        else
            refuse("'%.200s' is not a regular expression: %s", pattern, (const char *)message);
        return NULL;
    }
    pcre2_pattern_info(code, PCRE2_INFO_CAPTURECOUNT, &groups);
    if (groups > 0)
        return code;
    pcre2_code_free(code);
    refuse("'%.200s' has no group; put brackets around the class, as in '(.+)_\\d+'", pattern);
    return NULL;
}

bool read_label_pattern(const Option *option, Node *node, void *value) {
    const char **pattern = value;
    *pattern = NULL;
    if (node_is_off(node))
        return true;
    if (!read_text(option, node, pattern))
        return false;
    pcre2_code *code = compile(*pattern);
    if (!code)
        node_blame(node);
    pcre2_code_free(code);
    return code != NULL;
}

// The first group that took part.
static const char *class_in_name(Pool *pool, const pcre2_code *code, pcre2_match_data *match,
                                 const char *path) {
    Pool scratch = {0};
    const char *stem = path_stem(&scratch, path), *text = stem ? name_to_utf8(&scratch, stem) : NULL,
               *name = NULL;
    int groups = text ? pcre2_match(code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL) : 0;
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(match);
    int64_t group = 1;
    while (group < groups && bounds[2 * group] >= bounds[2 * group + 1])
        group++;
    if (group < groups)
        name = pool_format(pool, "%.*s", (int)(bounds[2 * group + 1] - bounds[2 * group]),
                           text + bounds[2 * group]);
    else if (groups == PCRE2_ERROR_NOMEMORY)
        fail("out of memory");
    else if (text)
        refuse("%s: data.label finds no class in '%s', the name without its ending", path, text);
    pool_free(&scratch);
    return name;
}

static bool label_by_name(Pool *pool, const char *pattern, FoundPhotos *files, Problems *problems,
                          const char **names) {
    pcre2_code *code = compile(pattern);
    pcre2_match_data *match = code ? pcre2_match_data_create_from_pattern(code, NULL) : NULL;
    bool ok = match || (code && fail("out of memory"));
    int kept = 0;
    for (int i = 0; ok && i < files->count; i++) {
        names[kept] = class_in_name(pool, code, match, files->files[i].path);
        if (names[kept])
            files->files[kept++] = files->files[i];
        else // a pattern that fits no name at all is wrong itself
            ok = (kept || i + 1 < files->count) && problems_add(problems);
    }
    files->count = kept;
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    return ok;
}

static bool label_by_folder(Pool *pool, const char *folder, FoundPhotos *files, const char **names) {
    const char *loose = NULL, *previous = "", *name = NULL;
    int kept = 0;
    for (int i = 0; i < files->count; i++) {
        const char *inner = photo_inner_path(folder, &files->files[i]);
        size_t length = strcspn(inner, "/");
        if (!inner[length]) {
            loose = loose ? loose : files->files[i].path;
            continue;
        }
        if (strncmp(inner, previous, length + 1) != 0)
            name = text_to_utf8(pool, encoding_of(inner, length, USUAL_OTHER_ENCODING), previous = inner,
                                &length);
        if (!name)
            return false;
        names[kept] = name;
        files->files[kept++] = files->files[i];
    }
    if (!kept)
        return refuse("the photos in %s lie in no class folders; if their names hold the class, as in "
                      "cat_12.jpg, set data.label='(.+)_\\d+'",
                      folder);
    if (loose)
        note("passing over %s photos that lie in no class folder, such as %s",
             format_count(files->count - kept).text, loose);
    files->count = kept;
    return true;
}

const char **photos_label(Pool *pool, const char *folder, const char *pattern, FoundPhotos *files,
                          Problems *problems) {
    const char **names = POOL_NEW(pool, const char *, files->count);
    return names && (pattern ? label_by_name(pool, pattern, files, problems, names)
                             : label_by_folder(pool, folder, files, names))
               ? names
               : NULL;
}
