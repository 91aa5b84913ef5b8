// Photos to predict: files, folders, or a path on each line.
#pragma once

#include "datasets/data_type.h"

extern const Asker photo_asker;
