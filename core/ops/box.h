// Boxes around objects. A photo's true boxes and its detections are both F32 [N, rows, BOX_VALUES].
#pragma once

#include <stdbool.h>

// The sides are fractions of the photo's width and height, so resizing it does not change them.
enum {
    BOX_LEFT,
    BOX_TOP,
    BOX_RIGHT,
    BOX_BOTTOM,
    BOX_CLASS,                // negative in a row that holds no box, which may come before one that does
    BOX_IS_CROWD,             // of a true box: 1 where it covers a group whose members have no boxes
    BOX_SCORE = BOX_IS_CROWD, // of a detection
    BOX_VALUES
};

enum { MOST_TRUE_BOXES = 4096 }; // of one photo

// Whether a row of true boxes holds something that a detector should find.
static inline bool box_is_object(const float *row) {
    return row[BOX_CLASS] >= 0 && row[BOX_IS_CROWD] <= 0;
}
