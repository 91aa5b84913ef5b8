// Notes on mask values that have become classes, but look like none.
#pragma once

#include "datasets/photos/mask_classes.h"

bool masks_note_strays(const Legend *legend, const Names *classes, const char *folder);
