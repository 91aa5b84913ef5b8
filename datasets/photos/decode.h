// JPEG, PNG, GIF, BMP and binary PNM files, told apart by their content.
#pragma once

#include "datasets/picture.h"

// Whether the name ends like an image's, in any letter case, be its format supported or not.
bool photo_has_name(const char *name);
// The photo as it looks, as bytes with 1 or 3 channels. Errors name the file. Safe on several threads at
// once.
bool photo_decode(const char *path, int channels, Picture *picture);
void photo_free(Picture *picture);
