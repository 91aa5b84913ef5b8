// Users' text in CSV files.
#pragma once

#include <stdbool.h>
#include <stdio.h>

// Writes one cell, quoted where needed. Text that a spreadsheet would run as a formula gets a leading
// apostrophe, which keeps it text; plain numbers such as -1 stay as written.
void csv_print_text(FILE *out, const char *text);

bool csv_looks_like_formula(const char *text);
