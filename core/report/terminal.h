// What a stream can show, and text that is safe to show on it.
#pragma once

#include <stdio.h>

#include "core/base/common.h"

bool is_terminal(FILE *stream);

// A terminal, and NO_COLOR is not set.
bool takes_colour(FILE *stream);

enum { USUAL_COLUMNS = 80 };

// Writes text that may come from a user's file, with control characters made harmless.
void print_plain(FILE *stream, const char *text);

// The same for a line, which is broken between words to fit 80 columns.
void print_wrapped(FILE *stream, const char *text);

// Whether the text starts with a character that a terminal would obey. Those past ASCII take two bytes.
bool is_control(const char *text);
