// The config's keys for a table, which photos with a table of labels share. The file that lists them defines
// TABLE_OFFSET, the place of the TableSettings in its own settings.
#pragma once

#include "datasets/tables/table.h"

OptionReader read_columns;         // Names
OptionReader read_column_or_off;   // const char *
OptionReader read_header;          // HeaderChoice
OptionReader read_separator;       // char
OptionReader read_label_separator; // const char *
OptionReader read_missing_words;   // MissingWords

extern const char *const quote_rules[], *const decimal_marks[];

// clang-format off
#define TABLE(field, reader) .name = #field, .read = (reader), .offset = TABLE_OFFSET + offsetof(TableSettings, field)

#define TARGET_OPTIONS                                                                                     \
    {TABLE(target, read_columns), NULL, "the column to predict, by name or number, or a list of them",     \
     .forms = FORM_TEXT | FORM_LIST},                                                                      \
    {TABLE(label_separator, read_label_separator), NULL,                                                   \
     "between the labels in a cell of the target, as in ',' or space", .forms = FORM_TEXT},                \
    {TABLE(weight, read_column_or_off), NULL, "a column with a weight for each row's loss",                \
     .forms = FORM_TEXT | FORM_OFF}

#define CELL_OPTIONS                                                                                       \
    {TABLE(categorical, read_columns), NULL,                                                               \
     "columns of categories, even where they look like numbers or names", .forms = FORM_TEXT | FORM_LIST}, \
    {TABLE(header, read_header), "auto", "whether a row names the columns; true, false, or a guess",       \
     CHOICES("auto"), .forms = FORM_BOOL},                                                                 \
    {TABLE(separator, read_separator), "auto", "between cells: one mark, tab or space",                    \
     .forms = FORM_TEXT},                                                                                  \
    {TABLE(decimal, read_choice), "auto", "the decimal mark", .choices = decimal_marks},                   \
    {TABLE(missing, read_missing_words), NULL, "the words for a missing cell, in place of the usual ones", \
     .forms = FORM_TEXT | FORM_LIST},                                                                      \
    QUOTE_OPTION

// For `val` and `test`, whose files may have been saved in another way.
#define DIALECT_OPTIONS                                                                                    \
    {TABLE(header, read_header), NULL, "whether a row names the columns"},                                 \
    {TABLE(separator, read_separator), NULL, "between cells"},                                             \
    {TABLE(decimal, read_choice), NULL, "the decimal mark", .choices = decimal_marks},                     \
    QUOTE_OPTION

#define QUOTE_OPTION                                                                                       \
    {TABLE(quote, read_choice), NULL, "none makes quotation marks ordinary characters", .choices = quote_rules}
// clang-format on
