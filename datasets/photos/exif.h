#pragma once

#include "core/base/common.h"

enum { EXIF_UPRIGHT = 1 };

// The orientation, 1 to 8, in an EXIF block, with or without its "Exif" prefix. A block that is malformed
// or has no valid orientation is upright.
int exif_orientation(const uint8_t *block, int64_t bytes);
