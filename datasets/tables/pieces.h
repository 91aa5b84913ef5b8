// Cuts a table's text into pieces that very likely end where a row does, without splitting it into cells.
#pragma once

#include "datasets/tables/rows.h"

// A zeroed one is empty. It always needs text_piece_free.
typedef struct {
    char *text;
    int64_t bytes;
    int64_t lines_before, lines; // in line ends
    bool ends_line, is_last;

    // What reading it gave, kept for its turn, since it may be read early and on another thread.
    Pool pool;
    Notes notes;
    bool has_failed;
    Error error;
} TextPiece;

// A zeroed one is closed.
typedef struct {
    TextFile *file;
    Notes *notes; // the file's own
    char separator;
    bool ignores_quotes;
    int64_t piece_bytes;

    char *rest; // what has been read but is in no piece yet lies in [begin, end)
    int64_t begin, end, lines;
    bool ended;
} Cutter;

// Takes over the file of `rows` and the text that waits there. `piece_bytes` is 2 or more.
bool cutter_open(Cutter *cutter, Rows *rows, int64_t piece_bytes);

// Replaces the piece with the next. A failure stays in the piece, which is then the last.
void cutter_next(Cutter *cutter, TextPiece *piece);

// Gives the notes of reading the piece, or its error.
bool cutter_report(const Cutter *cutter, const TextPiece *piece);

void cutter_close(Cutter *cutter);
void text_piece_free(TextPiece *piece);

// A CRLF is one. The byte after the text is read too.
int64_t count_line_ends(const char *text, int64_t bytes);
