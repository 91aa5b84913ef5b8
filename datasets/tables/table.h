// An open table: what each column is for, and its rows as records of floats. A record has a value for each
// column of numbers or categories, then the tokens of a text, then a value for each target column, and last a
// weight. A value is a number, the number of a word, or NaN for what is missing.
#pragma once

#include "datasets/tables/dialect.h"
#include "datasets/text/tokens.h"

typedef struct {
    Names target, ignore, categorical;
    const char *id, *weight;
    const char *label_separator; // between the labels in one cell; may be NULL
    HeaderChoice header;
    char separator; // 0 is auto
    enum { DECIMAL_AUTO, DECIMAL_POINT, DECIMAL_COMMA } decimal;
    const char *text; // the column; NULL for a table of numbers and categories
    TextSettings texts;
} TableSettings;

typedef struct {
    const char *name;
    ColumnRole role;
    const TargetRequest *target; // that it is part of, or NULL
    bool holds_words;            // a category, a class, or a list of labels
    bool declared;               // so the kind of its cells is not open to doubt
    bool unnamed;
    bool numeric;    // its first rows are mostly numbers
    int slot;        // in a record
    int fed_target;  // for an input that is also a target, 1 + its place among those
    int64_t present; // cells that are not missing

    char decimal;           // its decimal mark, once known
    bool has_whole_numbers; // of 10 or more, in its first rows
    float training_mean;    // where it is one of a known table's numbers

    const NameIndex *known_words; // where set, words are looked up there, and an unknown one is -1
    Dictionary words;             // otherwise they are numbered here, as the file spells them
    bool *word_is_number;
    int64_t numbers, stray_words; // among words, and among numbers
    const char *first_word;
    int64_t first_word_line;
} TableColumn;

// Set the first seven fields of a zeroed one. It always needs table_close.
typedef struct {
    Pool *pool;
    const char *path;
    const TableSettings *settings;
    const Columns *known; // the training table's, which another one is matched to; NULL for that one itself
    const TargetRequests *requests; // each with its columns; NULL for rows to predict
    bool feeds_targets;             // those that are numbers are inputs too
    bool keeps_columns;             // beside a text

    TextFile *file;
    Rows rows;
    TableColumn *columns;
    int width, inputs, slots;
    bool has_header;
    Names targets;
    int longest_text;
    TableColumn *word_targets[MOST_TARGETS]; // those that hold words
    int word_target_count;
    TableColumn *id_column, *text_column, *weight_column; // may be NULL
    bool proven_point, proven_comma;                      // as decimal marks, by some column
    char thousands;                                       // their mark, if it is certain
} Table;

// Whether a target is one column whose cells each list several labels.
static inline bool lists_labels(const TableSettings *settings, const TargetRequest *target) {
    return target->kind == TARGET_LABELS && target->names.count == 1 && settings->label_separator;
}

bool table_open(Table *table);

// Opens a table whose rows will come one by one, through rows_give. The line is a header or, where
// `has_header` comes out false, its first row.
bool table_open_line(Table *table, const char *line, int64_t number);

void table_close(Table *table);

// From roles.c: gives each column its name, role and slot.
bool table_assign_roles(Table *table, const Dialect *dialect);

// From values.c: learns from the first rows how numbers are written.
void table_study_numbers(Table *table, const Dialect *dialect);

// Converts the row in hand. ROW_BAD leaves the error set.
RowStatus table_read_record(Table *table, float *record);

// Refuses columns of words that turned out to be numbers with a slip, or names.
bool table_judge_words(const Table *table);
