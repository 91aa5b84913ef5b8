// Photos to predict: files, folders, or a path on each line.
#pragma once

#include "datasets/common/data_type.h"

extern const QueryReader photo_queries;
