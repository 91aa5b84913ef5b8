#include "datasets/published/published.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <unistd.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "datasets/cache/cache.h"
#include "datasets/cache/gunzip.h"
#include "datasets/common/targets.h"

static bool is_archive(const char *name) {
    return ends_with(name, ".tar.gz") || ends_with(name, ".tgz") || ends_with(name, ".tar");
}

static bool is_file(const char *path) {
    return path_exists(path) && !path_is_folder(path);
}

// The file that holds `name`, under any of the spellings that it goes around in.
static bool locate(const Published *set, const char *folder, const char *name, char path[PATH_MAX]) {
    const char *subfolders[] = {"", set->subfolder, "raw"}, *archive = set->downloads->name,
               *idx = strstr(name, "-idx");
    for (int place = 0; place < COUNT_OF(subfolders); place++)
        for (int spelling = 0; spelling < 4; spelling++) {
            int length = snprintf(path, PATH_MAX, "%s/%s%s%s%s", folder, subfolders[place], place ? "/" : "",
                                  name, spelling % 2 ? ".gz" : "");
            if (spelling >= 2 && idx && length < PATH_MAX) // Kaggle's train-images.idx3-ubyte
                path[length - (spelling % 2 ? 3 : 0) - (int)strlen(idx)] = '.';
            if (is_file(path))
                return true;
        }
    for (int unzipped = 0; is_archive(archive) && unzipped < 2; unzipped++) {
        snprintf(path, PATH_MAX, "%s/%.*s", folder, (int)(strlen(archive) - (unzipped ? strlen(".gz") : 0)),
                 archive);
        if (is_file(path))
            return true;
    }
    snprintf(path, PATH_MAX, "%s", folder);
    return is_archive(folder) && is_file(folder);
}

static const char *first_missing(const Published *set, const char *folder, const char *const *names) {
    char path[PATH_MAX];
    for (int i = 0; i < MOST_PARTS && names[i]; i++)
        if (!locate(set, folder, names[i], path))
            return names[i];
    return NULL;
}

// A tar file's members are read where they lie, so no path from an archive is ever written to.
static bool find_in_tar(Member *member, const char *name) {
    struct archive *tar = archive_read_new();
    struct archive_entry *entry = NULL;
    int status = tar ? archive_read_support_format_tar(tar) : ARCHIVE_FATAL;
    if (status == ARCHIVE_OK)
        status = archive_read_open_fd(tar, member->file.descriptor, 1 << 14);
    bool found = false;
    while (!found && status >= ARCHIVE_WARN &&
           (status = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF && status >= ARCHIVE_WARN) {
        const char *path = archive_entry_pathname(entry);
        found = path && strcmp(path_name(path), name) == 0 && archive_entry_filetype(entry) == AE_IFREG;
    }
    if (found) {
        member->offset = archive_filter_bytes(tar, 0);
        member->bytes = archive_entry_size(entry);
    }
    archive_read_free(tar);
    if (found)
        return member->bytes <= member->file.bytes - member->offset ||
               refuse("%s is cut short; get it again", member->file.path);
    return status == ARCHIVE_EOF
               ? refuse("%s does not hold %s", member->file.path, name)
               : refuse("%s is damaged, or not a tar file; get it again", member->file.path);
}

static bool open_member(Pool *pool, const Published *set, const char *folder, const char *name,
                        Member *member) {
    char found[PATH_MAX];
    locate(set, folder, name, found);
    const char *path = pool_text(pool, found);
    *member = (Member){is_archive(found) ? pool_format(pool, "%s in %s", name, found) : path};
    bool ok = path && member->name && input_open(&member->file, path) && gunzip_if_packed(&member->file);
    member->bytes = member->file.bytes;
    if (ok && (!is_archive(found) || find_in_tar(member, name)))
        return true;
    input_close(&member->file);
    return false;
}

static void explain_by_hand(const Published *set, const char *folder) {
    error_append("\nPut these files in %s, packed or not:", folder);
    for (int i = 0; i < COUNT_OF(set->downloads) && set->downloads[i].name; i++)
        error_append("\n  %.*s%s", (int)strcspn(set->mirrors, " "), set->mirrors, set->downloads[i].name);
    error_append("\nor set data.path to a folder that has them.");
    if (set->system_folder)
        error_append(" On Debian and Ubuntu, 'apt-get install dataset-%s' would do too.",
                     path_name(set->system_folder));
}

bool published_download(const Published *set, const char *folder) {
    int lock = -1;
    bool ok = folder_create(folder) && folder_lock(folder, true, &lock);
    for (int i = 0; ok && i < COUNT_OF(set->downloads) && set->downloads[i].name; i++) {
        const Download *file = &set->downloads[i];
        char name[NAME_MAX], path[PATH_MAX];
        snprintf(name, sizeof name, "%.*s", (int)(strlen(file->name) - strlen(".gz")), file->name);
        bool present = is_archive(file->name) ? !first_missing(set, folder, set->train.files) &&
                                                    !first_missing(set, folder, set->test.files)
                                              : locate(set, folder, name, path);
        ok = present || download(file, download_mirrors(set->mirrors), folder);
    }
    if (lock >= 0)
        close(lock);
    if (!ok)
        explain_by_hand(set, folder);
    return ok;
}

static bool read_stand_in(const Source *source, Range records, void *const *to) {
    int32_t *classes = field_has_boxes(schema_target(&source->schema, 0)) ? NULL : to[1];
    for (int64_t record = records.begin; classes && record < records.end; record++)
        classes[record - records.begin] = (int32_t)(record % source->published_classes->count);
    return !to[0] || refuse("%s has not been downloaded", source->name);
}

static void close_stand_in(Source *source) {
    (void)source;
}

SetOutline published_outline(const Published *set, const TargetRequest *target, bool is_test) {
    const Field image = {.shape = set->shape, .dtype = DTYPE_U8, .planar = true};
    return (SetOutline){.schema = schema_of_pair(image, target_field(target, 1, NULL)),
                        .count = is_test ? set->test.samples : set->train.samples,
                        .classes = &set->classes};
}

Source *published_stand_in(Pool *pool, const char *name, const SetOutline *outline) {
    Source source = {.name = name,
                     .count = outline->count,
                     .schema = outline->schema,
                     .published_classes = outline->classes,
                     .read = read_stand_in,
                     .close = close_stand_in};
    for (Field *field = source.schema.fields; field < source.schema.fields + 2; field++) {
        field->origin = name;
        if (field->codec.kind != CODEC_NORMALISER)
            field->codec.names = *outline->classes;
    }
    return pool_copy(pool, &source, sizeof source);
}

void published_note_absence(const char *name) {
    note("%s is not on this machine yet; 'trainer fetch %s' or the first run gets it", name, name);
}

static Source *stand_in(Pool *pool, const DataType *type, const SourceRequest *request) {
    const SetOutline outline =
        published_outline(type->published, request->targets->items, request->place.official_test);
    if (!request->place.official_test)
        published_note_absence(type->word);
    return published_stand_in(pool, type->word, &outline);
}

static Source *open_folder(Pool *pool, const Published *set, const char *folder, const char *const *names,
                           const TargetRequest *target) {
    const char *missing = first_missing(set, folder, names);
    if (missing) {
        refuse(path_is_folder(folder) ? "%s does not hold %s" : "there is no folder %s to read %s from",
               folder, missing);
        explain_by_hand(set, folder);
        return NULL;
    }
    Records *records = records_new(pool);
    if (!records)
        return NULL;
    records->source.name = folder;
    records->source.schema = published_outline(set, target, false).schema;
    bool ok = true;
    for (int i = 0; ok && i < MOST_PARTS && names[i]; i++) {
        Member member;
        ok = open_member(pool, set, folder, names[i], &member) && set->add_file(set, records, i, &member);
    }
    records->source.schema.fields[0].origin = folder;
    records->source.schema.fields[1].origin = records->parts->arrays[1].file.path;
    return records_finish(records, ok, &set->classes);
}

Source *published_open(Pool *pool, const DataType *type, const SourceRequest *request) {
    const Published *set = type->published;
    const char *const *names = request->place.official_test ? set->test.files : set->train.files;
    const char *folder = request->place.path ? request->place.path : data_folder(pool, type->word);
    if (!folder && request->shapes_only && error_last()->kind == ERROR_INPUT)
        return stand_in(pool, type, request);
    if (folder && !request->place.path && first_missing(set, folder, names)) {
        if (set->system_folder && !first_missing(set, set->system_folder, names))
            folder = set->system_folder;
        else if (request->shapes_only)
            return stand_in(pool, type, request);
        else if (!published_download(set, folder))
            return NULL;
    }
    return folder ? open_folder(pool, set, folder, names, request->targets->items) : NULL;
}
