// Finds the photos that a list, a table or a file of boxes names. A name may lack its ending or its folders,
// have those of the machine that it was written on, or be in another letter case.
#pragma once

#include "core/data/codec.h"
#include "datasets/photos/folder.h"

enum { NO_PHOTO = -1, SEVERAL_PHOTOS = -2 };

// For each name, the place of its photo among those that were found in `folder`, or one of the above.
int *photos_match(Pool *pool, const char *folder, const FoundPhotos *photos, const Names *names);

// The error for a name that came out as one of the above.
bool refuse_unmatched(const char *origin, const char *name, const char *folder, int match);

// Says how many photos of the folder `origin` has no name for, unless that is none.
void note_unlisted(const char *origin, const char *folder, int count);
