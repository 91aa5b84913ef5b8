// The `csv` type and its keys: a table of numbers and categories, of texts, or of both.
#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "datasets/tables/table_queries.h"
#include "datasets/tables/table_source.h"

static bool read_columns(const Option *option, Node *node, void *value) {
    Names *names = value;
    if (node->kind != NODE_LIST && !node_wrap(node, NULL))
        return false;
    *names = (Names){POOL_NEW(node->document->pool, const char *, node->count), node->count};
    for (int i = 0; names->names && i < node->count; i++)
        if (!read_text(option, node->items[i], &names->names[i]))
            return false;
    return names->names != NULL;
}

static bool read_column_or_off(const Option *option, Node *node, void *value) {
    return node_is_word(node, "none") || read_text(option, node, value);
}

static bool read_header(const Option *option, Node *node, void *value) {
    bool present = false, is_auto = node_is_word(node, "auto");
    if (!is_auto && !read_bool(option, node, &present))
        return node_refuse(node, "expected auto, true or false, but found %s", node_describe(node).text);
    *(HeaderChoice *)value = is_auto ? HEADER_AUTO : present ? HEADER_PRESENT : HEADER_ABSENT;
    return true;
}

static bool read_separator(const Option *option, Node *node, void *value) {
    static const char *const words[] = {"auto", "comma", "semicolon", "tab", "\\t", "space", "bar"};
    const char *text = NULL;
    if (!read_text(option, node, &text))
        return false;
    if (strlen(text) == 3 && strchr("'\"", text[0]) && text[2] == text[0]) // typed with its quotes
        text = pool_format(node->document->pool, "%c", text[1]);
    for (int i = 0; text && i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0) {
            *(char *)value = "\0,;\t\t |"[i];
            return true;
        }
    *(char *)value = (char)(text ? *text : 0);
    return text && ((!text[1] && !isalnum((unsigned char)*text) && !strchr("\"\r\n.+-", *text)) ||
                    node_refuse(node, "expected auto, tab, space or one mark such as ';', but found %s",
                                node_describe(node).text));
}

static bool read_label_separator(const Option *option, Node *node, void *value) {
    static const char *const words[][2] = {{"comma", ","}, {"semicolon", ";"}, {"space", " "}, {"bar", "|"}};
    const char **separator = value;
    if (!read_text(option, node, value))
        return false;
    for (int i = 0; i < COUNT_OF(words); i++)
        *separator = strcasecmp(*separator, words[i][0]) == 0 ? words[i][1] : *separator;
    return true;
}

static bool read_missing_words(const Option *option, Node *node, void *value) {
    MissingWords *missing = value;
    if (node->kind == NODE_LIST)
        for (int i = 0; i < node->count; i++) // YAML's own word for nothing is a word here
            if (node->items[i]->kind == NODE_NULL ||
                (node->items[i]->kind == NODE_SCALAR && !*node->items[i]->text)) {
                node->items[i] = node_scalar(node, node->items[i]->kind == NODE_NULL ? "null" : " ");
                if (!node->items[i])
                    return false;
                node->items[i]->parent = node;
            }
    missing->is_given = true;
    if (!read_columns(option, node, &missing->words) ||
        !(missing->numbers = POOL_NEW(node->document->pool, double, node->count)))
        return false;
    for (int i = 0; i < node->count; i++)
        missing->numbers[i] =
            parse_number(missing->words.names[i], &missing->numbers[i]) ? missing->numbers[i] : NAN;
    return true;
}

static const char *const quote_rules[] = {"auto", "double", "none", NULL};
static const char *const decimal_marks[] = {"auto", "point", "comma", NULL};

#define TABLE(field, reader) OPTION(TableSettings, field, reader)
// clang-format off
#define FORM_OPTIONS                                                                                       \
    {TABLE(quote, read_choice), NULL, "none makes quotation marks ordinary characters",                    \
     .choices = quote_rules},                                                                              \
    {TABLE(date_order, read_choice), NULL, "how to read 01/02/2024, where the dates leave doubt",          \
     .choices = date_orders},                                                                              \
    ENCODING_OPTION(TableSettings, encoding)
#define TABLE_OPTIONS                                                                                      \
    {TABLE(target, read_columns), NULL, "the column to predict, by name or number, or a list of them",     \
     .forms = FORM_TEXT | FORM_LIST},                                                                      \
    {TABLE(label_separator, read_label_separator), NULL,                                                   \
     "between the labels in a cell of the target, as in ',' or space", .forms = FORM_TEXT},                \
    {TABLE(weight, read_column_or_off), NULL, "a column with a weight for each row's loss",                \
     .forms = FORM_TEXT | FORM_OFF},                                              \
    {TABLE(id, read_text), NULL, "a column that names the rows in predictions"},                           \
    {TABLE(ignore, read_columns), NULL, "columns to leave out", .forms = FORM_TEXT | FORM_LIST},           \
    {TABLE(categorical, read_columns), NULL,                                                               \
     "columns of categories, even where they look like numbers or names", .forms = FORM_TEXT | FORM_LIST}, \
    {TABLE(header, read_header), "auto", "whether a row names the columns; true, false, or a guess",       \
     CHOICES("auto"), .forms = FORM_BOOL},                                                                 \
    {TABLE(separator, read_separator), "auto", "between cells: one mark, tab or space",                    \
     .forms = FORM_TEXT},                                                                                  \
    {TABLE(decimal, read_choice), "auto", "the decimal mark", .choices = decimal_marks},                   \
    {TABLE(missing, read_missing_words), NULL, "the words for a missing cell, in place of the usual ones", \
     .forms = FORM_TEXT | FORM_LIST},                                                                      \
    FORM_OPTIONS
// clang-format on

static const Option place_options[] = {
    {TABLE(header, read_header), NULL, "whether a row names the columns"},
    {TABLE(separator, read_separator), NULL, "between cells"},
    {TABLE(decimal, read_choice), NULL, "the decimal mark", .choices = decimal_marks},
    FORM_OPTIONS,
    {0},
};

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
    .has_rows = true,
    .variant_key = "text",
    .variant = &table_with_text,
    .fit = table_source_fit,
};
