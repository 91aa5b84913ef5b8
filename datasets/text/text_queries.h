// Texts to predict: a line each.
#pragma once

#include "datasets/common/data_type.h"
#include "datasets/text/text_codec.h"

extern const QueryReader text_queries;

// For other readers, whose state must start with this.
typedef struct {
    TextCodec codec; // opened for the first text
    bool has_noted;  // a text with no known token
} TextEncoder;

// Adds a text as the next sample.
bool text_add_query(Queries *queries, const char *name, const char *text);

// Each line is a text.
bool text_read_line(Queries *queries, char *line);
bool text_read_file(Queries *queries, const char *path);
