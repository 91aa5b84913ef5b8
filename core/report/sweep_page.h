// sweep.html: the trials as a table and charts.
#pragma once

#include "core/report/event.h"

bool sweep_page_write(const char *path, const char *name, const json_t *trials, const char *advice);
