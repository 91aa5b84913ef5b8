#include "datasets/boxes/pairing.h"

#include <fnmatch.h>
#include <string.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "datasets/common/names.h"
#include "datasets/photos/photo_names.h"

typedef struct {
    Pool *pool;
    const BoxFiles *files;
    Problems *problems;
    FoundPhotos photos;
    bool *is_chosen;         // by photo
    Annotation *annotations; // likewise
    Names labels;
} Pairing;

static char *read_text_at(Pool *pool, const Pairing *pairing, const char *path, int64_t limit) {
    return text_read_whole(pool, path, pairing->files->encoding, limit);
}

static bool blame(const char *path) {
    error_prepend("%s: ", path);
    return false;
}

static bool choose_listed(Pairing *pairing) {
    const BoxFiles *files = pairing->files;
    Names names = {0};
    char *text = read_text_at(pairing->pool, pairing, files->list, LARGEST_LIST);
    if (!text)
        return false;
    while (text) {
        const char *line = take_line(&text);
        if (*line && !POOL_APPEND(pairing->pool, names.names, names.count, line))
            return false;
    }
    const int *matches = photos_match(pairing->pool, files->photos, &pairing->photos, &names);
    for (int i = 0; matches && i < names.count; i++)
        if (matches[i] >= 0)
            pairing->is_chosen[matches[i]] = true;
        else if (!refuse_unmatched(files->list, names.names[i], files->photos, matches[i]) &&
                 !problems_add(pairing->problems))
            return false;
    return matches && (names.count || refuse("%s lists no photos", files->list));
}

static bool is_voc_file(const char *name) {
    return fnmatch("?*.xml", name, FNM_CASEFOLD) == 0;
}

static bool is_box_file(const char *name) {
    return is_voc_file(name) || fnmatch("?*.txt", name, FNM_CASEFOLD) == 0;
}

static BoxFormat format_of(const char *path) {
    return is_voc_file(path) ? BOXES_VOC : BOXES_YOLO;
}

static bool claim_file(Pairing *pairing, const char *path, const char *name, int photo, BoxFormat *format) {
    const BoxFiles *files = pairing->files;
    if (photo == NO_PHOTO)
        return true;
    if (photo == SEVERAL_PHOTOS)
        return refuse_unmatched(path, name, files->photos, photo);
    if (*format && *format != format_of(path))
        return refuse("%s has both .xml and .txt files for the photos; set data.format to voc or yolo",
                      files->boxes);
    Annotation *annotation = &pairing->annotations[photo];
    if (annotation->origin)
        return refuse("both %s and %s could hold the boxes of %s; give a folder with just one of them",
                      annotation->origin, path, pairing->photos.files[photo].path);
    annotation->origin = path;
    *format = format_of(path);
    return true;
}

// A file goes by its own name. The <filename> inside is often that of a photo which has been renamed since.
static bool find_box_files(Pairing *pairing, BoxFormat *format) {
    const BoxFiles *files = pairing->files;
    FoundPhotos found = {0};
    if (!files_find(pairing->pool, files->boxes, is_box_file, &found))
        return false;
    const Names names = {POOL_NEW(pairing->pool, const char *, found.count), found.count};
    for (int i = 0; names.names && i < found.count; i++) {
        const char *inner = photo_inner_path(files->boxes, &found.files[i]);
        if (!(names.names[i] = pool_format(pairing->pool, "%.*s", (int)(strrchr(inner, '.') - inner), inner)))
            return false;
    }
    const int *matches =
        names.names ? photos_match(pairing->pool, files->photos, &pairing->photos, &names) : NULL;
    BoxFormat wanted = files->inherits_format ? BOXES_AUTO : files->format;
    for (int i = 0; matches && i < found.count; i++)
        if (matches[i] != NO_PHOTO && format_of(found.files[i].path) == files->format)
            wanted = files->format;
    for (int i = 0; matches && i < found.count; i++)
        if ((!wanted || format_of(found.files[i].path) == wanted) &&
            !claim_file(pairing, found.files[i].path, names.names[i], matches[i], format))
            return false;
    return matches && (*format || refuse("no %s file in %s has the name and the subfolder of a photo in %s; "
                                         "for COCO, give the .json file itself",
                                         (const char *[]){".xml or .txt", ".xml", ".txt"}[wanted],
                                         files->boxes, files->photos));
}

static bool read_names(const Pairing *pairing, const char *path, Names *names) {
    char *text = read_text_at(pairing->pool, pairing, path, LARGEST_SMALL_FILE);
    return text && (yolo_parse_labels(pairing->pool, path, text, names) || blame(path));
}

static bool read_yolo_labels(Pairing *pairing) {
    const BoxFiles *files = pairing->files;
    const char *nearby = NULL;
    Names others = {0};
    if ((!files->names || files->inherits_names) && !yolo_find_labels(pairing->pool, files->boxes, &nearby))
        return false;
    if (!files->names && !nearby) {
        note("there is no obj.names, classes.txt or data.yaml near %s, so its classes are called by their "
             "numbers; data.names can give such a file",
             files->boxes);
        return true;
    }
    if (!read_names(pairing, files->names ? files->names : nearby, &pairing->labels))
        return false;
    return !files->names || !nearby ||
           (read_names(pairing, nearby, &others) &&
            (names_equal(&others, &pairing->labels) ||
             refuse("%s and the training data's %s number the classes differently; give the right file as "
                    "'names' where you give %s",
                    nearby, files->names, files->boxes)));
}

static bool read_box_file(Pairing *pairing, Annotation *annotation) {
    Pool scratch = {0};
    const char *path = annotation->origin;
    char *text = read_text_at(&scratch, pairing, path, LARGEST_SMALL_FILE);
    const bool ok =
        text && ((is_voc_file(path) ? voc_parse(pairing->pool, text, annotation)
                                    : yolo_parse(pairing->pool, text, &pairing->labels, annotation)) ||
                 blame(path));
    pool_free(&scratch);
    return ok;
}

static bool check_no_names(const BoxFiles *files) {
    return !files->names || files->inherits_names ||
           refuse("data.names is for YOLO files, but %s names its own classes", files->boxes);
}

static bool read_folder(Pairing *pairing) {
    BoxFormat format = BOXES_AUTO;
    if (!find_box_files(pairing, &format) ||
        !(format == BOXES_YOLO ? read_yolo_labels(pairing) : check_no_names(pairing->files)))
        return false;
    for (int photo = 0; photo < pairing->photos.count; photo++) {
        Annotation *annotation = &pairing->annotations[photo];
        pairing->is_chosen[photo] |= !pairing->files->list;
        if (!pairing->is_chosen[photo] || !annotation->origin || read_box_file(pairing, annotation))
            continue;
        pairing->is_chosen[photo] = false;
        if (!problems_add(pairing->problems))
            return false;
    }
    return true;
}

// The file is a list of its photos too, unless data.list picks some. Splits often share a folder.
static bool pair_coco(Pairing *pairing, const CocoFile *coco) {
    const BoxFiles *files = pairing->files;
    const int *matches = photos_match(pairing->pool, files->photos, &pairing->photos, &coco->photos);
    int paired = 0;
    if (!matches)
        return false;
    for (int i = 0; i < coco->photos.count; i++) {
        const int photo = matches[i];
        if (photo == NO_PHOTO && files->list)
            continue;
        if (photo < 0) {
            refuse_unmatched(files->boxes, coco->photos.names[i], files->photos, photo);
            if (files->list || !problems_add(pairing->problems))
                return false;
            continue;
        }
        if (pairing->annotations[photo].origin)
            return refuse("%s has two images that could be %s", files->boxes,
                          pairing->photos.files[photo].path);
        pairing->annotations[photo] = coco->annotations[i];
        pairing->annotations[photo].origin = files->boxes;
        pairing->is_chosen[photo] |= !files->list;
        paired++;
    }
    if (!paired)
        return refuse_unmatched(files->boxes, coco->photos.names[0], files->photos, NO_PHOTO);
    if (!files->list)
        note_unlisted(files->boxes, files->photos, pairing->photos.count - paired);
    pairing->labels = coco->labels;
    return true;
}

static bool read_coco(Pairing *pairing) {
    const BoxFiles *files = pairing->files;
    if (files->format && !files->inherits_format)
        return refuse("data.format is for a folder of boxes, which %s is not", files->boxes);
    Pool scratch = {0};
    CocoFile coco;
    const char *text = read_text_at(&scratch, pairing, files->boxes, LARGEST_COCO_FILE);
    const bool ok = text && (coco_parse(pairing->pool, text, &coco) || blame(files->boxes));
    pool_free(&scratch);
    return ok && check_no_names(files) && pair_coco(pairing, &coco);
}

static void keep_chosen(const Pairing *pairing, AnnotatedPhotos *annotated) {
    const char *example = NULL;
    int bare = 0;
    *annotated = (AnnotatedPhotos){{pairing->photos.files}, pairing->annotations, pairing->labels};
    for (int photo = 0; photo < pairing->photos.count; photo++) {
        if (!pairing->is_chosen[photo])
            continue;
        if (!pairing->annotations[photo].origin && !bare++)
            example = pairing->photos.files[photo].path;
        annotated->annotations[annotated->photos.count] = pairing->annotations[photo];
        annotated->photos.files[annotated->photos.count++] = pairing->photos.files[photo];
    }
    if (bare)
        note("%s has nothing on %s of %s photos, such as %s, so they count as showing no object%s",
             pairing->files->boxes, format_count(bare).text, format_count(annotated->photos.count).text,
             example,
             path_is_folder(pairing->files->boxes) ? "; a photo's file needs its name and its subfolder"
                                                   : "");
}

bool boxes_pair_up(Pool *pool, Pool *scratch, const BoxFiles *files, Problems *problems,
                   AnnotatedPhotos *annotated) {
    Pairing pairing = {.pool = scratch, .files = files, .problems = problems};
    if (!photos_find(pool, files->photos, &pairing.photos))
        return false;
    pairing.is_chosen = POOL_NEW(scratch, bool, pairing.photos.count);
    pairing.annotations = POOL_NEW(scratch, Annotation, pairing.photos.count);
    if (!pairing.is_chosen || !pairing.annotations || (files->list && !choose_listed(&pairing)))
        return false;
    if (!(path_is_folder(files->boxes) ? read_folder(&pairing) : read_coco(&pairing)))
        return false;
    keep_chosen(&pairing, annotated);
    return true;
}
