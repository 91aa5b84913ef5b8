// Finds the mask of each photo.
#pragma once

#include "datasets/cache/problems.h"
#include "datasets/photos/folder.h"

// A photo without a mask of its own is a problem, and leaves the list. So do the masks, where they lie among
// the photos.
bool masks_pair_up(Pool *pool, const char *folder, const char *mask_folder, FoundPhotos *photos,
                   Problems *problems);
