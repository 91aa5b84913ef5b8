// A piece of a table that is parsed ahead of its turn, by the usual code on a copy of the table. It rests on
// the guess that the piece starts and ends with a row, and that nothing is decided before its end which bears
// on how cells are read. When its turn comes it is accepted whole, or the piece is parsed again.
#pragma once

#include "datasets/tables/parsed_row.h"
#include "datasets/tables/pieces.h"

// A zeroed one is closed.
typedef struct {
    Table table;   // its counts are those of the piece alone
    int decisions; // of the table, when it was copied
    Pool pool;     // for one piece
    Notes notes;
    NewWords new_words;
    int numbered_words;

    ParsedRow *rows;
    float *records;
    int64_t count, capacity;
    bool is_whole;
} Draft;

// Makes it ready for a piece, with the table as it is now. Only the table's own thread may call this.
bool draft_reset(Draft *draft, const Table *table);

// Any thread may, with a tokenizer of its own. A failure only leaves a draft that will not be accepted.
void draft_parse(Draft *draft, const TextPiece *piece, const RowPass *pass, struct Subwords *subwords);

// Whether parsing the piece on the table, as it is now, would give just the same.
bool draft_holds(const Draft *draft, const TextPiece *piece, const Table *table);

// Moves the table past the piece.
void draft_accept(const Draft *draft, Table *table);

// Completes the next row of an accepted draft, and returns what its parser did.
RowStatus draft_finish_row(Draft *draft, const ParsedRow *row, Table *table);

void draft_close(Draft *draft);
