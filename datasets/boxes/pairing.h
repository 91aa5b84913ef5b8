// Chooses the photos of a detection set, and gives each what the files of boxes say of it.
#pragma once

#include "datasets/boxes/annotations.h"
#include "datasets/photos/folder.h"

typedef enum { BOXES_AUTO, BOXES_VOC, BOXES_YOLO } BoxFormat;

typedef struct {
    const char *photos; // their folder
    const char *boxes;  // a folder of files, or a COCO file
    const char *list;   // of the photos to take; may be NULL
    const char *names;  // of YOLO's classes; may be NULL
    BoxFormat format;   // of the files in the folder
    Encoding encoding;
    bool inherits_names, inherits_format; // they were given for the training boxes, and may not suit these
} BoxFiles;

typedef struct {
    FoundPhotos photos;
    Annotation *annotations; // one for each
    Names labels;            // all that the files declare, with boxes or without
} AnnotatedPhotos;

// The photos' paths lie in `pool`, and all else in `scratch`. A photo whose own file of boxes cannot be read
// is a problem, and so is a name in the list that has no photo.
bool boxes_pair_up(Pool *pool, Pool *scratch, const BoxFiles *files, Problems *problems,
                   AnnotatedPhotos *annotated);
