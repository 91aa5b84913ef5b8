// The rest of an open table's rows, in order, parsed on `how.threads` threads. The rows, the notes, the
// errors and what the table learns are the same for any number of them.
#pragma once

#include "datasets/tables/parsed_row.h"

typedef struct RowStream RowStream;

// It takes over the table's text, so the table has no more rows afterwards.
RowStream *row_stream_open(Table *table, RowPass pass);

// Returns what the parser did for the next row, which lasts until the next call. Nothing may follow ROW_END
// or ROW_FAILED.
RowStatus row_stream_next(RowStream *stream, const ParsedRow **row);

// `stream` may be NULL.
void row_stream_close(RowStream *stream);
