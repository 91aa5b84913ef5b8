#include "datasets/published/bundle.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "datasets/cache/cache.h"
#include "datasets/fetch/unpack.h"

const char *bundle_path(Pool *pool, const BundlePart *part, const char *folder) {
    return pool_format(pool, "%s/%s", folder, part->path);
}

// An archive that someone put there is theirs to keep.
static bool get_under_lock(Pool *pool, const Bundle *bundle, const BundlePart *part, const char *folder) {
    const char *file = pool_format(pool, "%s/%s", folder, part->download.name);
    const char *top = pool_format(pool, "%.*s", (int)strcspn(part->path, "/"), part->path);
    if (!file || !top)
        return false;
    bool downloads = !path_exists(file);
    if (downloads && !download(&part->download, download_mirrors(bundle->mirrors), folder)) {
        error_append("\nPut this file in %s:\n  %s%s\nor set data.%s to a copy of your own.", folder,
                     bundle->mirrors, part->download.name, part->key);
        return false;
    }
    if (strcmp(part->download.name, part->path) == 0)
        return true;
    if (!unpack(file, folder, top))
        return false;
    if (downloads)
        unlink(file);
    return true;
}

static bool refuse_by_hand(const Bundle *bundle, const BundlePart *part, const char *folder) {
    return refuse("%s is not downloaded for you; get %s from %s and unzip it in %s, or set data.%s",
                  bundle->word, part->download.name, bundle->home, folder, part->key);
}

// The first look takes no lock, because a folder that is complete may be read-only.
bool bundle_get(const Bundle *bundle, const BundlePart *part, const char *folder) {
    Pool pool = {0};
    const char *path = bundle_path(&pool, part, folder);
    int lock = -1;
    bool ok =
        path && (path_exists(path) || ((bundle->mirrors || refuse_by_hand(bundle, part, folder)) &&
                                       folder_create(folder) && folder_lock(folder, true, &lock) &&
                                       (path_exists(path) || get_under_lock(&pool, bundle, part, folder))));
    ok = ok && (path_exists(path) || refuse("%s does not hold %s", part->download.name, part->path));
    if (lock >= 0)
        close(lock);
    pool_free(&pool);
    return ok;
}

bool read_bundle(const Option *option, Node *node, void *value) {
    (void)option;
    enum { MOST_BUNDLES = 16 };
    const char *words[MOST_BUNDLES + 1] = {0};
    for (int i = 0; i < MOST_BUNDLES && bundles[i].word; i++)
        words[i] = bundles[i].word;
    int index = 0;
    if (node_is_off(node))
        return true;
    if (!read_choice(&(Option){.choices = words}, node, &index))
        return false;
    *(const Bundle **)value = &bundles[index];
    return true;
}

static bool check_type(const Bundle *bundle, const DataType *type, const Node *node) {
    const char *first = bundle->types[0], *second = bundle->types[1];
    return strcmp(type->word, first) == 0 || (second && strcmp(type->word, second) == 0) ||
           node_refuse(node, "%s is for data.type %s%s%s, not %s", bundle->word, first, second ? " or " : "",
                       second ? second : "", type->word);
}

static bool takes_key(const DataType *type, const char *key) {
    for (const Option *option = type->options; option && option->name; option++)
        if (strcmp(option->name, key) == 0)
            return true;
    return strcmp(key, "path") == 0;
}

bool bundle_lend_paths(BundleUse *use, const DataType *type, Node *section) {
    Pool *pool = section->document->pool;
    Node *word = node_get(section, "source");
    *use = (BundleUse){.section = section};
    if (node_is_given(word) && !read_bundle(NULL, word, (void *)&use->bundle))
        return false;
    const Bundle *bundle = use->bundle;
    if (!bundle)
        return true;
    if (!node_is_given(node_get(section, "path")) && !check_type(bundle, type, word))
        return false;
    // Having no folder for data is an error only for the commands that open it.
    const char *folder = data_folder(pool, bundle->word);
    if (!folder && error_last()->kind == ERROR_SYSTEM)
        return false;
    for (int i = 0; i < bundle->part_count; i++) {
        const BundlePart *part = &bundle->parts[i];
        if (!takes_key(type, part->key) || node_is_given(node_get(section, part->key)))
            continue;
        use->supplied[i] = bundle_path(pool, part, folder ? folder : "$TRAINER_DATA");
        if (!use->supplied[i] || !node_set(section, part->key, node_scalar(word, use->supplied[i])))
            return false;
    }
    return true;
}

void bundle_take_back_paths(const BundleUse *use, Node *section) {
    for (int i = 0; i < MOST_BUNDLE_PARTS; i++)
        if (use->supplied[i])
            node_remove(section, use->bundle->parts[i].key);
}

// Of N or [H, W].
static int side_of(const Node *size, int axis) {
    return node_whole_number(size && size->kind == NODE_LIST ? size->items[axis] : size);
}

SetOutline bundle_outline(const BundleUse *use, const DataType *type) {
    enum { MOST_COCO_BOXES = 100 }; // in one photo
    const Bundle *bundle = use->bundle;
    const Node *section = use->section, *label = node_get(section, "label");
    if (!use->supplied[0] || path_exists(use->supplied[0]))
        return (SetOutline){0};
    const Node *size = node_get(section, "size");
    const int height = side_of(size, 0), width = side_of(size, 1),
              context = node_whole_number(node_get(section, "context"));
    const Field photo = {.shape = DIMS(1, height, width, node_whole_number(node_get(section, "channels"))),
                         .dtype = DTYPE_U8},
                mask = {.shape = DIMS(1, height, width), .dtype = DTYPE_I32, .codec.kind = CODEC_CATEGORIES},
                class = {.shape = DIMS(1), .dtype = DTYPE_I32, .codec.kind = CODEC_CATEGORIES},
                text = {.shape = DIMS(1, context),
                        .dtype = DTYPE_I32,
                        .codec = {.kind = CODEC_TOKENIZER, .tokens.kind = TOKENS_CHAR}};
    if (type->places == PER_TOKEN && context > 0 && node_is_word(node_get(section, "tokens"), "char") &&
        node_whole_number(node_get(section, "vocabulary")) >= bundle->characters.count)
        return (SetOutline){schema_of_pair(text, text), divide_up(bundle->samples - 1, context),
                            &bundle->characters};
    if (type->places == PER_PIXEL && use->supplied[1] && node_is_off(node_get(section, "ignore")))
        return (SetOutline){schema_of_pair(photo, mask), bundle->samples, &bundle->mask_values};
    if (type->places == PER_BOX)
        return (SetOutline){schema_of_pair(photo, boxes_field(MOST_COCO_BOXES, NULL)),
                            use->supplied[1] ? bundle->samples : 0, &bundle->classes};
    bool has_label = !node_get(section, "labels") && node_is_given(label) && bundle->label &&
                     strcmp(label->text, bundle->label) == 0;
    return (SetOutline){schema_of_pair(photo, class), has_label ? bundle->samples : 0, &bundle->classes};
}

static bool supply(Pool *pool, const BundleUse *use, bool may_download) {
    const Bundle *bundle = use->bundle;
    for (int i = 0; i < bundle->part_count; i++) {
        if (!use->supplied[i] || path_exists(use->supplied[i]))
            continue;
        const char *folder = data_folder(pool, bundle->word);
        if (!folder)
            return false;
        if (!may_download && bundle->mirrors)
            return node_refuse(node_get(use->section, "source"),
                               "%s is not on this machine yet; run 'trainer fetch %s', or set data.%s",
                               use->supplied[i], bundle->word, bundle->parts[i].key);
        if (!bundle_get(bundle, &bundle->parts[i], folder))
            return false;
    }
    return true;
}

Source *bundle_open(Pool *pool, const BundleUse *use, const DataType *type, const SourceRequest *request,
                    bool may_download) {
    if (!use->bundle || !request->is_training)
        return type->open(pool, type, request);
    const SetOutline outline = bundle_outline(use, type);
    if (outline.count && request->shapes_only) {
        if (use->bundle->mirrors)
            published_note_absence(use->bundle->word);
        else
            note("%s is not on this machine, so this plan goes by what is known of it", use->bundle->word);
        return published_stand_in(pool, use->bundle->word, &outline);
    }
    // Someone who gives their own data.path does not expect a download.
    if (!supply(pool, use, may_download && !request->shapes_only && use->supplied[0]))
        return NULL;
    Source *source = type->open(pool, type, request);
    if (source && type->places == PER_BOX && use->supplied[1])
        source->published_classes = &use->bundle->classes;
    return source;
}
