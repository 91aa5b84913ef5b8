// An `lr_find` event for people: its loss against the learning rate, with the suggestion marked.
#pragma once

#include "core/report/event.h"

// Within 80 columns.
void rate_plot_print(FILE *out, const json_t *fields);

bool rate_page_write(const char *path, const char *name, const json_t *fields);
