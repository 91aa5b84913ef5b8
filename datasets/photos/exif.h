#pragma once

#include "core/base/common.h"

enum { EXIF_UPRIGHT = 1 };

// The orientation, 1 to 8, in an EXIF block, with or without its "Exif" prefix. A block that is malformed
// or has no valid orientation is upright.
int exif_orientation(const uint8_t *block, int64_t bytes);

// How an orientation is undone: the stored axes that run backwards, and whether they then change places.
typedef struct {
    bool from_right, from_bottom, transposed;
} Turn;

static inline Turn exif_turn(int orientation) {
    return (Turn){orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8,
                  orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7,
                  orientation >= 5};
}
