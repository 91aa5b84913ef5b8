// What tables of either kind share, those of numbers and categories and those of texts: keys, and reading.
#pragma once

#include "datasets/data_type.h"
#include "datasets/tables/prepared_table.h"

OptionReader read_columns;   // Names, from one or a list
OptionReader read_header;    // HeaderChoice
OptionReader read_separator; // char

#define TABLE(field, reader) OPTION(TableSettings, field, reader)
// clang-format off
#define TABLE_OPTIONS                                                                                      \
    {TABLE(target, read_columns), NULL, "the column to predict, by name or number; a list for regression", \
     .required = true, .forms = FORM_TEXT | FORM_LIST},                                                    \
    {TABLE(id, read_text), NULL, "a column that names the rows in predictions"},                           \
    {TABLE(ignore, read_columns), NULL, "columns to leave out", .forms = FORM_TEXT | FORM_LIST},           \
    {TABLE(categorical, read_columns), NULL,                                                               \
     "columns of categories, even where they look like numbers or names", .forms = FORM_TEXT | FORM_LIST}, \
    {TABLE(header, read_header), "auto", "whether a row names the columns; true, false, or a guess",                \
     CHOICES("auto"), .forms = FORM_BOOL},                                                                 \
    {TABLE(separator, read_separator), "auto", "between cells: one mark, tab or space",                    \
     .forms = FORM_TEXT},                                                                                  \
    {TABLE(decimal, read_choice), "auto", "the decimal mark", .choices = decimal_marks}
// clang-format on

extern const char *const decimal_marks[];
extern const Option table_place_options[];

// What `csv` becomes with the key `text`.
extern const DataType labelled_texts;

// The start of either kind's Source.
typedef struct {
    Source source;
    PreparedTable table;
} TableSource;

// Fills in all but the shape and `read`. After a failure there is nothing to close.
bool table_source_open(Pool *pool, const SourceRequest *request, TableSource *own);

// Reads records as they are stored, and hands each to `convert`, which writes its inputs. Targets are done
// here.
bool table_source_read(const TableSource *own, Range records, void *inputs, void *targets,
                       void (*convert)(const TableSource *own, const float *slots, void *input));
