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

// As print_plain, but a line end becomes a space, so that it cannot break a row.
void print_on_one_line(FILE *stream, const char *text);

// The same, followed by spaces up to `width` characters.
void print_padded(FILE *stream, const char *text, int width);

// The bytes of the character that `text` starts with, if a terminal would obey it; otherwise 0.
int control_bytes(const char *text);
