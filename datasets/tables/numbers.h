// From cells to numbers. What could be read in two ways is refused, never guessed.
#pragma once

#include "datasets/tables/table.h"

// Learns from the first rows how numbers are written.
void numbers_study(Table *table, const Dialect *dialect);

// Converts the cells of the row in hand that hold numbers. It stops at the first that is bad.
RowStatus numbers_read(Table *table, float *record);

// Takes back what a row that is left out added to the counts of numbers.
void numbers_uncount(Table *table, int columns);

// Refuses a decimal mark that was guessed, where the rest of the table speaks against it.
bool numbers_check_guesses(const Table *table);

// Whether the column would have read the cells of a draft as the draft's copy of it did, and learned no more.
bool numbers_would_agree(const TableColumn *drafted, const TableColumn *column);
