// An open table: what each column is for, and how its rows lie as records of floats. A record has the values
// of each column of numbers, dates or categories, then the tokens of a text, then a value for each target
// column, and last a weight. A value is a number, the number of a word, or NaN for what is missing.
#pragma once

#include "datasets/cache/scratch.h"
#include "datasets/common/data_type.h"
#include "datasets/tables/dialect.h"
#include "datasets/tables/timeline.h"
#include "datasets/text/tokens.h"

typedef struct {
    bool is_given;
    Names words;
    double *numbers; // those of the words; NaN for one that is none
} MissingWords;

typedef struct {
    Names target, ignore, categorical;
    const char *id, *weight;
    const char *label_separator; // between the labels in one cell; may be NULL
    Encoding encoding;
    HeaderChoice header;
    char separator; // 0 is auto
    enum { DECIMAL_AUTO, DECIMAL_POINT, DECIMAL_COMMA } decimal;
    enum { QUOTE_AUTO, QUOTE_DOUBLE, QUOTE_NONE } quote;
    DateOrder date_order;
    MissingWords missing;
    const char *file; // in a table of labels, the column that names the photos; it is then the only input
    const char *text; // the column; NULL for a table without texts
    TextSettings texts;
} TableSettings;

typedef struct {
    const char *name;
    ColumnRole role;
    const TargetRequest *target; // that it is part of, or NULL
    bool holds_words;            // a category, a class, or a list of labels
    bool declared;               // so the kind of its cells is not open to doubt
    bool is_verbatim, unnamed;
    bool numeric, has_dates; // its first rows are mostly that
    int slot;                // in a record
    int fed_target;          // for an input that is also a target, 1 + its place among those
    int64_t present;         // cells that are not missing

    const char *unit;       // may be NULL
    char decimal;           // its decimal mark, once known
    bool has_whole_numbers; // of 10 or more
    bool shows_mark;        // in a number that cannot be read in two ways
    float training_mean;    // where it is one of a known table's numbers
    struct {
        const char *text;
        int64_t line;
    } guess, stray; // the first number whose mark was guessed, and the first word that is no number
    DateOrder date_order;
    bool has_open_order; // its first rows do not show that

    NameIndex *known_words; // where set, words are looked up there, and an unknown one is -1
    Dictionary words;       // otherwise they are numbered here, as the file spells them
    bool *word_is_number;
    int64_t numbers, stray_words; // among words, and among numbers
} TableColumn;

enum { YEAR, MONTH, DAY_OF_MONTH, HOUR, MINUTE, CALENDAR_PARTS };

// The columns that say where a row of a series lies.
typedef struct {
    enum { TIME_NONE, TIME_DATE, TIME_COMPACT_DATE, TIME_NUMBER, TIME_PARTS } kind;
    TableColumn *time, *clock; // the second may be NULL
    TableColumn *parts[CALENDAR_PARTS];
    Dictionary group_numbers;
    bool is_wanted; // data.time is not none
    bool watches_id;
    Dictionary ids;
} Calendar;

// What a table is opened with.
typedef struct {
    TextOrigin origin;
    const TableSettings *settings;
    const Columns *known;  // the training table's, which another one is matched to; NULL for that one itself
    const Columns *former; // those of weights from release 0.1.0, whose kinds it keeps; may be NULL
    const TargetRequests *requests; // each with its columns; NULL for rows to predict
    const SeriesSettings *series;   // NULL unless its rows make one
    const Node *group;              // otherwise, the columns that group them for the splits; may be NULL
    bool is_former;                 // it is read by all the rules of that release
    bool keeps_columns;             // beside a text
    struct Subwords *subwords; // the texts' pretrained tokenizer, while the table is prepared; may be NULL
    Scratch *converted;        // gets the table as CSV, where it has another format and this is still closed
    int threads;               // that may prepare it
    int piece_bytes;           // that a thread takes at once; 0, except in tests, to suit the rows
} TableRequest;

// A word that a draft's copy of the table lacks. Only the table itself can give it a number.
typedef struct {
    Key key;
    int column;
    int64_t line;
    float *value; // in its record
} NewWord;

typedef struct {
    NewWord *words;
    int count;
} NewWords;

// Set the first two fields of a zeroed one. It always needs table_close. Whatever reading a row changes in it
// or in its columns, draft.c must compare or add up.
typedef struct {
    Pool *pool;
    TableRequest how;

    const char *path;
    const TableSettings *settings;
    TextFile *file;
    Rows rows;
    TableColumn *columns;
    int width, inputs, slots;
    const char **header;    // its cells; NULL where there is none
    bool counts_empty_rows; // they are no mere spacing
    int64_t empty_rows;     // those just before the row in hand, or before the end
    bool has_noted_header, has_noted_quotes;
    Names targets;
    int longest_text;
    TableColumn *word_targets[MOST_TARGETS]; // those that hold words
    int word_target_count;
    TableColumn *id_column, *text_column, *weight_column; // may be NULL
    TableColumn **groups;                                 // those of `data.group`
    int group_count;
    Calendar calendar;
    bool lacks_target;               // that is why the row in hand is bad
    bool proven_point, proven_comma; // as decimal marks, by some column
    char thousands;                  // their mark, if it is certain
    NewWords *new_words;             // NULL except in a draft
} Table;

// Whether a target is one column whose cells each list several labels.
static inline bool lists_labels(const TableSettings *settings, const TargetRequest *target) {
    return target->kind == TARGET_LABELS && target->names.count == 1 && settings->label_separator;
}

static inline bool holds_numbers(const TableColumn *column) {
    return column->role == COLUMN_NUMBER || column->role == COLUMN_WEIGHT ||
           (column->role == COLUMN_TARGET && !column->holds_words);
}

static inline bool is_target_of(const TableColumn *column, TargetKind kind) {
    return column->role == COLUMN_TARGET && column->target->kind == kind;
}

// In the row in hand.
static inline const Cell *table_cell(const Table *table, const TableColumn *column) {
    return &table->rows.cells[column - table->columns];
}

static inline Key cell_key(const Cell *cell) {
    return (Key){cell->text, (size_t)cell->length};
}

// A hash of the row's cells in the columns of `data.group`. As among classes, 7 and 7.0 are the same.
uint64_t table_hash_group(const Table *table);

// Whether the text stands for a missing value in this column.
bool table_is_missing(const Table *table, const TableColumn *column, const char *text);

// Stores NaN, and refuses the row where the column must have a value.
RowStatus table_read_missing(Table *table, const TableColumn *column, float *value);

// Puts the place of a cell in front of the current error.
RowStatus table_blame(const Table *table, const TableColumn *column, int64_t line, RowStatus status);

#define refuse_cell(table, column, status, ...) \
    (refuse(__VA_ARGS__), table_blame(table, column, (table)->rows.line, status))

// The error for a word among numbers, without its place.
void table_explain_stray_word(const Table *table, const TableColumn *column, const char *word, int64_t line);
