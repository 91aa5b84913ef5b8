// COCO: one JSON file with the lists `images`, `categories` and `annotations`, which refer to the first two
// by id. Jansson is given one item at a time: the tree of a whole file, with its outlines, is ten times its
// size.
#include <string.h>

#include "core/base/dictionary.h"
#include "datasets/boxes/annotations.h"

// An image or a category. The lists come in any order, so its id may be met before it is.
typedef struct {
    const char *name;
    Annotation annotation; // an image's
    int *categories;       // of its boxes
    bool has_boxes;        // a category's
} Entry;

typedef struct {
    Dictionary ids;
    Entry *entries;
} Entries;

typedef struct {
    Pool *pool;
    const char *at, *end;
    Entries images, categories;
    Dictionary groups; // the names that other categories have as their supercategory
} Reader;

typedef bool ItemReader(Reader *reader, const json_t *item);

// Converters from XML often leave numbers as texts.
static bool read_number(const json_t *value, double *number) {
    *number = json_is_boolean(value) ? json_is_true(value) : json_number_value(value);
    return json_is_string(value) ? parse_number(json_string_value(value), number)
                                 : json_is_number(value) || json_is_boolean(value);
}

static bool read_optional_number(const json_t *item, const char *key, double *number) {
    const json_t *value = json_object_get(item, key);
    return read_number(value, number) || !value || json_is_null(value) || refuse("'%s' is not a number", key);
}

// The place of the entry whose id is under this key, or -1. 7, 7.0 and "7" are one id.
static int find_entry(Reader *reader, Entries *entries, const json_t *item, const char *key) {
    const json_t *value = json_object_get(item, key);
    const ShortText number = json_is_integer(value) ? format_short("%lld", json_integer_value(value))
                                                    : format_short("%.17g", json_number_value(value));
    const char *id = json_is_number(value) ? number.text : json_string_value(value);
    if (!id) {
        refuse("'%s' is missing", key);
        return -1;
    }
    int found = dictionary_find(&entries->ids, id, strlen(id)), count = entries->ids.count;
    if (found >= 0)
        return found;
    return POOL_APPEND(reader->pool, entries->entries, count, (Entry){0}) &&
                   dictionary_add(reader->pool, &entries->ids, id, strlen(id))
               ? count - 1
               : -1;
}

static Entry *declare(Reader *reader, Entries *entries, const json_t *item, const char *name_key) {
    const int place = find_entry(reader, entries, item, "id");
    if (place < 0)
        return NULL;
    Entry *entry = &entries->entries[place];
    const json_t *name = json_object_get(item, name_key);
    const ShortText number = format_short("%lld", json_integer_value(name));
    if (entry->name)
        refuse("the id %.100s comes twice", entries->ids.keys[place].bytes);
    else if (!json_is_integer(name) && !json_string_length(name))
        refuse("'%s' is missing", name_key);
    else if ((entry->name =
                  label_copy(reader->pool, json_is_string(name) ? json_string_value(name) : number.text)))
        return entry;
    return NULL;
}

static bool read_image(Reader *reader, const json_t *item) {
    Entry *image = declare(reader, &reader->images, item, "file_name");
    return image && read_optional_number(item, "width", &image->annotation.width) &&
           read_optional_number(item, "height", &image->annotation.height);
}

static bool read_category(Reader *reader, const json_t *item) {
    const Entry *category = declare(reader, &reader->categories, item, "name");
    const char *group = json_string_value(json_object_get(item, "supercategory"));
    return category && (!group || strcmp(group, category->name) == 0 ||
                        dictionary_intern(reader->pool, &reader->groups, group, strlen(group)) >= 0);
}

static bool read_annotation(Reader *reader, const json_t *item) {
    enum { X, Y, WIDTH, HEIGHT, NUMBERS };
    const json_t *bbox = json_object_get(item, "bbox");
    double at[NUMBERS] = {0}, crowd = 0;
    const bool is_empty =
        json_is_array(bbox) && !json_array_size(bbox); // like its outline, so it has no area
    for (size_t i = 0; !is_empty && i < NUMBERS; i++)
        if (json_array_size(bbox) != NUMBERS || !read_number(json_array_get(bbox, i), &at[i]))
            return refuse("expected a 'bbox' of four numbers: left, top, width and height");
    const int place = find_entry(reader, &reader->images, item, "image_id"),
              category = place < 0 ? -1 : find_entry(reader, &reader->categories, item, "category_id");
    if (category < 0 || !read_optional_number(item, "iscrowd", &crowd))
        return false;
    Entry *image = &reader->images.entries[place];
    int count = image->annotation.count;
    reader->categories.entries[category].has_boxes = true;
    return POOL_APPEND(reader->pool, image->categories, count, category) &&
           annotation_add(
               reader->pool, &image->annotation,
               (DrawnBox){at[X], at[Y], at[X] + at[WIDTH], at[Y] + at[HEIGHT], .is_crowd = crowd != 0});
}

static bool take_mark(Reader *reader, char mark) {
    reader->at += strspn(reader->at, BLANKS);
    const bool is_there = *reader->at == mark;
    reader->at += is_there;
    return is_there;
}

static bool expect_mark(Reader *reader, char mark) {
    return take_mark(reader, mark) ||
           refuse(*reader->at ? "expected '%c'" : "expected '%c', but the file is cut short", mark);
}

static json_t *take_value(Reader *reader) {
    return json_parse_next(&reader->at, reader->end);
}

static bool read_list(Reader *reader, const char *key, ItemReader *read_item) {
    if (!expect_mark(reader, '['))
        return false;
    for (int64_t number = 1; !take_mark(reader, ']'); number++) {
        if (number > 1 && !expect_mark(reader, ','))
            return false;
        json_t *item = take_value(reader);
        const bool ok = item && read_item(reader, item);
        json_decref(item);
        if (!ok) {
            error_prepend("item %s of '%s': ", format_count(number).text, key);
            return false;
        }
    }
    return true;
}

static bool read_member(Reader *reader) {
    static const struct {
        const char *key;
        ItemReader *read_item;
    } lists[] = {{"images", read_image}, {"categories", read_category}, {"annotations", read_annotation}};
    json_t *key = take_value(reader), *other = NULL;
    int list = 0;
    bool ok = key && (json_is_string(key) || refuse("expected a key")) && expect_mark(reader, ':');
    while (ok && list < COUNT_OF(lists) && strcmp(lists[list].key, json_string_value(key)) != 0)
        list++;
    ok = ok && (list < COUNT_OF(lists) ? read_list(reader, lists[list].key, lists[list].read_item)
                                       : (other = take_value(reader)) != NULL);
    json_decref(key);
    json_decref(other);
    return ok;
}

static bool read_members(Reader *reader) {
    for (bool is_first = true; !take_mark(reader, '}'); is_first = false)
        if ((!is_first && !expect_mark(reader, ',')) || !read_member(reader))
            return false;
    return !reader->at[strspn(reader->at, BLANKS)] || refuse("more follows the end of the JSON object");
}

static bool check_declared(const Entries *entries, const char *key, const char *list) {
    for (int i = 0; i < entries->ids.count; i++)
        if (!entries->entries[i].name)
            return refuse("an annotation has the %s %.100s, which is not among the '%s'", key,
                          entries->ids.keys[i].bytes, list);
    return true;
}

// Roboflow lists the group of all classes as a category, which is no class.
static bool collect(const Reader *reader, CocoFile *file) {
    const int count = reader->images.ids.count;
    const Entry *categories = reader->categories.entries;
    *file = (CocoFile){.photos = {POOL_NEW(reader->pool, const char *, count), count},
                       .annotations = POOL_NEW(reader->pool, Annotation, count)};
    if (!file->photos.names || !file->annotations)
        return false;
    for (int i = 0; i < count; i++) {
        const Entry *image = &reader->images.entries[i];
        file->photos.names[i] = image->name;
        file->annotations[i] = image->annotation;
        for (int box = 0; box < image->annotation.count; box++)
            image->annotation.boxes[box].label = categories[image->categories[box]].name;
    }
    for (int i = 0; i < reader->categories.ids.count; i++) {
        const char *name = categories[i].name;
        if ((categories[i].has_boxes || dictionary_find(&reader->groups, name, strlen(name)) < 0) &&
            !POOL_APPEND(reader->pool, file->labels.names, file->labels.count, name))
            return false;
    }
    return true;
}

bool coco_parse(Pool *pool, const char *text, CocoFile *file) {
    Reader reader = {.pool = pool, .at = text, .end = text + strlen(text)};
    if (!take_mark(&reader, '{'))
        return refuse("expected a COCO file, which is a JSON object with 'images', 'categories' and "
                      "'annotations'; for Pascal VOC or YOLO files, give their folder");
    if (!read_members(&reader)) {
        int64_t line = 1;
        for (const char *at = text; at < reader.at; at++)
            line += *at == '\n';
        error_prepend("line %s: ", format_count(line).text);
        return false;
    }
    if (!reader.images.ids.count)
        return refuse("it lists no 'images', as a COCO file does");
    return check_declared(&reader.images, "image_id", "images") &&
           check_declared(&reader.categories, "category_id", "categories") && collect(&reader, file);
}
