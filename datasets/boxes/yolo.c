// YOLO: a text file for each photo. A line has a class's number, and then a box's centre, width and height,
// or else the points of an outline, all as fractions of the photo's sides.
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "core/base/path.h"
#include "core/config/yaml.h"
#include "datasets/boxes/annotations.h"
#include "datasets/common/numeral.h"

static bool read_class_number(const char *word, int *number) {
    double value = 0;
    if (!parse_number(word, &value) || value < 0 || value >= MOST_CLASSES || value != floor(value))
        return refuse("expected a class's number, from 0 to 99,999, but found '%.100s'", word);
    *number = (int)value;
    return true;
}

static const char *read_label(Pool *pool, const char *word, const Names *labels) {
    int number = 0;
    if (!read_class_number(word, &number))
        return NULL;
    if (!labels->count)
        return pool_format(pool, "%d", number);
    if (number < labels->count)
        return labels->names[number];
    refuse("there is no class %d, since the %d names count from 0", number, labels->count);
    return NULL;
}

// A box may reach past the edge, but not so far that its numbers could be pixels.
static bool read_fraction(const char *word, double *value) {
    Numeral numeral;
    if (!numeral_read(word, &numeral))
        return refuse("expected a number, but found '%.100s'", word);
    *value = numeral.value;
    return fabs(*value - 0.5) < 1.5 ||
           refuse("expected a fraction of the photo's side, from 0 to 1, but found %.100s", word);
}

static bool parse_line(Pool *pool, char *line, const Names *labels, Annotation *annotation) {
    enum { CENTRE_X, CENTRE_Y, WIDTH, HEIGHT, BOX_NUMBERS };
    char *rest = NULL;
    const char *label = read_label(pool, strtok_r(line, BLANKS, &rest), labels);
    if (!label)
        return false;
    double first[BOX_NUMBERS], least[2] = {INFINITY, INFINITY}, most[2] = {-INFINITY, -INFINITY}, value = 0;
    int count = 0;
    for (const char *word; (word = strtok_r(NULL, BLANKS, &rest)); count++) {
        if (!read_fraction(word, &value))
            return false;
        if (count < BOX_NUMBERS)
            first[count] = value;
        least[count % 2] = fmin(least[count % 2], value);
        most[count % 2] = fmax(most[count % 2], value);
    }
    if (count < BOX_NUMBERS || count % 2)
        return refuse("expected 4 numbers after the class, or the points of an outline, but found %d", count);
    for (int axis = 0; count == BOX_NUMBERS && axis < 2; axis++) {
        least[axis] = first[CENTRE_X + axis] - first[WIDTH + axis] / 2;
        most[axis] = first[CENTRE_X + axis] + first[WIDTH + axis] / 2;
    }
    return annotation_add(pool, annotation, (DrawnBox){least[0], least[1], most[0], most[1], label});
}

bool yolo_parse(Pool *pool, char *text, const Names *labels, Annotation *annotation) {
    annotation->in_fractions = true;
    for (int number = 1; text; number++) {
        char *line = take_line(&text);
        if (*line && !parse_line(pool, line, labels, annotation)) {
            error_prepend("line %d: ", number);
            return false;
        }
    }
    return true;
}

// As Darknet, CVAT, labelImg, Roboflow and Ultralytics call it. The last has labels/train and train/labels.
bool yolo_find_labels(Pool *pool, const char *folder, const char **path) {
    static const char *const names[] = {"obj.names",       "classes.names", "classes.txt",
                                        "_darknet.labels", "data.yaml",     "dataset.yaml"};
    static const char *const levels[] = {"", "../", "../../"};
    for (int i = 0; i < COUNT_OF(levels) * COUNT_OF(names); i++) {
        *path = pool_format(pool, "%s/%s%s", folder, levels[i / COUNT_OF(names)], names[i % COUNT_OF(names)]);
        if (!*path || path_exists(*path))
            return *path != NULL;
    }
    *path = NULL;
    return true;
}

// `names` is a list, or a map from the numbers.
static bool parse_yaml(Pool *pool, const char *path, const char *text, Names *labels) {
    const Node *root = yaml_read((Document){.pool = pool, .name = path_name(path)}, text, strlen(text));
    if (!root)
        return false;
    const Node *names = node_get(root, "names");
    if (!names || !names->count)
        return refuse("expected a list of classes under 'names'");
    if (node_get(root, "kpt_shape"))
        return refuse("its labels are poses, whose points would be taken for outlines");
    *labels = (Names){POOL_NEW(pool, const char *, names->count), names->count};
    for (int i = 0; labels->names && i < names->count; i++) {
        const Node *item = names->items[i];
        int number = i;
        if (names->kind == NODE_MAP && !read_class_number(item->key, &number))
            return false;
        if (number >= names->count || labels->names[number])
            return refuse("the numbers under 'names' must run from 0 to %d", names->count - 1);
        if (!(labels->names[number] = label_copy(pool, item->kind == NODE_SCALAR ? item->text : "")))
            return false;
    }
    return labels->names != NULL;
}

// Darknet passes over no empty line and other tools do, so one between names leaves their numbers in doubt.
bool yolo_parse_labels(Pool *pool, const char *path, char *text, Names *labels) {
    *labels = (Names){0};
    if (fnmatch("*.yaml", path, FNM_CASEFOLD) == 0 || fnmatch("*.yml", path, FNM_CASEFOLD) == 0)
        return parse_yaml(pool, path, text, labels);
    while (text && (!labels->count || text[strspn(text, BLANKS)])) {
        const char *label = label_copy(pool, take_line(&text));
        if (!label)
            error_prepend("line %d: ", labels->count + 1);
        if (!label || !POOL_APPEND(pool, labels->names, labels->count, label))
            return false;
    }
    return true;
}
