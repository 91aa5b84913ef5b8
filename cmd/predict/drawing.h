// A photo with the boxes that were found in it, as a PNG file.
#pragma once

#include "cmd/predict/answer.h"
#include "datasets/photos/conversion.h"

bool write_drawing(const char *path, const Query *query, const Conversion *conversion, const Answer *answer);
