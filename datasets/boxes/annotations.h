// Boxes as labelling tools save them, before they meet their photos. Each format has a reader of its own.
#pragma once

#include "core/data/codec.h"
#include "datasets/cache/text_file.h"

// In bytes. A small file is one photo's boxes, or a list of classes.
enum { LARGEST_SMALL_FILE = 16 << 20, LARGEST_LIST = 1 << 30, LARGEST_COCO_FILE = INT32_MAX };

typedef struct {
    double left, top, right, bottom;
    const char *label;
    bool is_crowd;
} DrawnBox;

// What is said of one photo.
typedef struct {
    const char *origin;   // the file; NULL where none speaks of the photo
    double width, height; // of the photo that the boxes were drawn on; 0 where they are not given
    bool in_fractions;    // of the photo's sides, rather than in pixels
    DrawnBox *boxes;
    int count;
} Annotation;

// Refuses a box past MOST_TRUE_BOXES, and one whose sides are not finite.
bool annotation_add(Pool *pool, Annotation *annotation, DrawnBox box);

// A copy of a class's name, without the blanks around it. One that is empty or too long is refused.
const char *label_copy(Pool *pool, const char *name);

// Errors of the readers below do not name the file. Each may change its text.

// One photo's XML file.
bool voc_parse(Pool *pool, const char *text, Annotation *annotation);

// One photo's text file. Without `labels`, a class's number is its name.
bool yolo_parse(Pool *pool, char *text, const Names *labels, Annotation *annotation);

// The file with the names of YOLO's classes, in the folder of boxes or just above it. `*path` may come out
// NULL.
bool yolo_find_labels(Pool *pool, const char *folder, const char **path);
bool yolo_parse_labels(Pool *pool, const char *path, char *text, Names *labels);

typedef struct {
    Names photos;
    Annotation *annotations; // one for each of those
    Names labels;
} CocoFile;

bool coco_parse(Pool *pool, const char *text, CocoFile *file);
