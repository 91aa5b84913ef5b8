// compare.html: a `compare` event as tables, and the runs' curves.
#pragma once

#include "core/report/event.h"

// `folders` has each run's path as the system knows it, which the event may have had to change.
bool comparison_page_write(const char *path, const json_t *fields, const char *const *folders);
