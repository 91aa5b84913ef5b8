// The pieces of a page's table whose rows are runs or trials.
#pragma once

#include "core/report/trial_text.h"

// A wide card, up to the first cell of the header. `remark` stands small beside the title.
void page_table_begin(FILE *out, const char *title, const char *remark);
void page_table_next_row(FILE *out);
void page_table_end(FILE *out);

// Users' text in a `th` or a `td`.
void page_table_words(FILE *out, const char *element, const char *text);

// A row's name, after a stroke in the colour of the curves that have this place.
void page_table_name(FILE *out, int place, const char *name);

void page_table_headings(FILE *out, const Measures *measures);

// A cell for each measure, with its spread if it has one. `best` has the value of each that is shown in
// green.
void page_table_measures(FILE *out, const json_t *row, const Measures *measures, const double *best);

// The best value of each measure among the rows; NaN where none has it.
double *page_table_best(Pool *pool, const json_t *rows, const Measures *measures);
