// The class of each photo: from its folder, or from its name.
#pragma once

#include "core/config/option.h"
#include "datasets/cache/problems.h"
#include "datasets/photos/folder.h"

// const char *: a regular expression with a group, or NULL for none.
OptionReader read_label_pattern;

// Gives the name of each file's class, and takes photos that have none out of `files`.
// `pattern` may be NULL; a name that it does not fit is a problem.
const char **photos_label(Pool *pool, const char *folder, const char *pattern, FoundPhotos *files,
                          Problems *problems);
