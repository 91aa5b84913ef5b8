// JSON Lines: an object on each line, whose keys are the columns. A nested object's go by PARENT.KEY.
#pragma once

#include "datasets/cache/scratch.h"
#include "datasets/tables/rows.h"

// Whether the text starts like an object, or like a list of them.
bool is_json(const char *text, int64_t bytes);

// Reads all that is waiting in `rows`, and the rest of its file.
bool json_lines_to_csv(Rows *rows, Scratch *csv);

// One line as a row with these columns, of which it must have the inputs. Without a line, their header.
const char *json_line_to_row(Pool *pool, const Columns *columns, const char *line);
