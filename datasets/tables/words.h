// From cells to the numbers of categories, classes and tokens.
#pragma once

#include "datasets/tables/table.h"

// An empty list of labels is not missing: it is a sample that has none.
bool word_is_missing(const Table *table, const TableColumn *column);

// Each takes the column's cell of the row in hand.
RowStatus word_read(Table *table, TableColumn *column, float *value);
RowStatus tokens_read(Table *table, TableColumn *column, float *tokens);

// Stores the number of a word that a draft has left open.
RowStatus new_word_number(Table *table, const NewWord *word);

// How many tokens that would store before its padding, or -1 after an error.
int tokens_count(const Table *table, const TableColumn *column);

// After the last row: refuses columns of words that turned out to be numbers with a slip, or names.
bool words_judge(const Table *table);
