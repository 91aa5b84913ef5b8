// The progress bar, on the last line of standard error. It appears only where that is a terminal.
#pragma once

#include <stdio.h>

#include "core/base/common.h"

bool is_terminal(FILE *stream);

// A terminal, and NO_COLOR is not set.
bool takes_colour(FILE *stream);

// Shows "LABEL [====    ] 40% DETAIL", cut to the terminal's width.
void bar_draw(const char *label, double fraction, const char *detail);

// Call this before writing anything else.
void bar_clear(void);

// Writes text that may come from a user's file, with control characters made harmless.
void print_plain(FILE *stream, const char *text);
