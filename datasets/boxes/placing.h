// Puts drawn boxes on their photo as it is shown, in fractions of its sides.
#pragma once

#include "datasets/boxes/annotations.h"
#include "datasets/photos/decode.h"

// How often something came up that deserves a note, and the first photo with it.
typedef struct {
    int64_t count;
    const char *photo;
} Oddity;

// A zeroed one has seen nothing.
typedef struct {
    Oddity scaled, turned, cut;
    int64_t without_area;
    double furthest_pixel; // of any box that was given in pixels
} Placing;

// Boxes are cut at the photo's edges, and those with no area are named and taken out. An annotation of a
// photo with other proportions is refused.
bool place_boxes(Placing *placing, const char *photo, PhotoFrame frame, Annotation *annotation);

// Gives the notes, once all photos are placed. `origin` is the file or folder of boxes.
bool placing_finish(const Placing *placing, const char *origin);
