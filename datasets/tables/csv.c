// The `csv` type and its keys: a table of numbers and categories, of texts, or of both.
#include "datasets/tables/table_options.h"
#include "datasets/tables/table_queries.h"
#include "datasets/tables/table_source.h"

enum { TABLE_OFFSET = 0 };

// clang-format off
#define FORM_OPTIONS                                                                                       \
    {TABLE(date_order, read_choice), NULL, "how to read 01/02/2024, where the dates leave doubt",          \
     .choices = date_orders},                                                                              \
    ENCODING_OPTION(TableSettings, encoding)
#define TABLE_OPTIONS                                                                                      \
    TARGET_OPTIONS,                                                                                        \
    {TABLE(id, read_text), NULL, "a column that names the rows in predictions"},                           \
    {TABLE(ignore, read_columns), NULL, "columns to leave out", .forms = FORM_TEXT | FORM_LIST},           \
    CELL_OPTIONS,                                                                                          \
    FORM_OPTIONS
// clang-format on

static const Option place_options[] = {DIALECT_OPTIONS, FORM_OPTIONS, {0}};

static const Option text_options[] = {
    TABLE_OPTIONS,
    {TABLE(text, read_text), NULL, "the column of texts; the others count only in a model with from: columns",
     .required = true},
    TEXT_OPTIONS(TableSettings, texts),
    {0},
};

static const DataType table_with_text = {
    .word = "csv with text",
    .help = "a table with a column of texts",
    .options = text_options,
    .options_size = sizeof(TableSettings),
    .open = table_source_open,
    .place_options = place_options,
    .queries = &table_queries,
    .names_targets = true,
    .has_columns = true,
    .takes_tokens = true,
    .fit = table_source_fit,
};

static const Option options[] = {TABLE_OPTIONS, {0}};

const DataType csv_data = {
    .word = "csv",
    .help = "a table: CSV or the like, JSON Lines or Parquet",
    .options = options,
    .options_size = sizeof(TableSettings),
    .open = table_source_open,
    .place_options = place_options,
    .queries = &table_queries,
    .names_targets = true,
    .has_columns = true,
    .has_rows = true,
    .variant_key = "text",
    .variant = &table_with_text,
    .fit = table_source_fit,
};
