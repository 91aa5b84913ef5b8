// The text comes in the same pieces for any number of threads, so that what reading finds, such as a damaged
// byte, falls between the same two rows. A piece without a draft that holds is parsed here, on the table
// itself.
#include "datasets/tables/row_stream.h"

#include "core/base/pipeline.h"
#include "datasets/tables/draft.h"
#include "datasets/tables/reader.h"
#include "datasets/tokenizers/subwords.h"

enum {
    TEXT_BYTES = 256 << 10, // of a usual piece, which stays in a core's cache with its
    ROW_BYTES = 512 << 10,  // parsed rows
    THREAD_BYTES = 8 << 20,
    SLOTS_A_THREAD = 3,
    MOST_THREADS = 32, // more would only wait for the one that takes the rows
    PIECES_ALONE = 2,  // a small table needs no threads, and the first rows decide the most
};

typedef struct {
    TextPiece piece;
    Draft draft;
    bool can_draft;
} Slot;

typedef struct {
    Subwords *subwords;
    bool was_tried;
} ThreadTokenizer;

struct RowStream {
    Pool pool;
    Table *table;
    RowPass pass;
    int64_t most_lines; // in a piece that gets a draft
    Cutter cutter;
    PipelineJob job;
    Pipeline *pipeline; // NULL while it works alone
    Slot *slots;
    const Codec *pretrained;
    ThreadTokenizer tokenizers[MOST_THREADS]; // the first is the table's

    TextPiece own_piece; // while it works alone
    int64_t pieces;
    bool is_last_piece;
    Slot *slot;   // in hand; may be NULL
    Draft *draft; // its own, if that was accepted
    int64_t next_row;
    int64_t empty_rows; // at the end of earlier pieces
    ParsedRow own_row;
    float *own_record;
};

static bool cut_piece(void *context, int slot) {
    RowStream *stream = context;
    cutter_next(&stream->cutter, &stream->slots[slot].piece);
    return !stream->slots[slot].piece.is_last;
}

static void make_draft(void *context, int place, int thread) {
    RowStream *stream = context;
    Slot *slot = &stream->slots[place];
    const TextPiece *piece = &slot->piece;
    ThreadTokenizer *tokenizer = &stream->tokenizers[thread];
    if (!slot->can_draft || piece->has_failed || !piece->ends_line || piece->lines > stream->most_lines)
        return;
    if (stream->pretrained && !tokenizer->was_tried)
        *tokenizer = (ThreadTokenizer){subwords_open_for(stream->pretrained), .was_tried = true};
    if (!stream->pretrained || tokenizer->subwords)
        draft_parse(&slot->draft, piece, &stream->pass, tokenizer->subwords);
}

// From the lines that are waiting. Returns the bytes of a piece.
static int64_t plan_pieces(RowStream *stream) {
    enum { FEWEST_BYTES = 4 << 10, MOST_BYTES = 2 << 20, FEWEST_ROWS = 8, SHORTER_LINES = 4 };
    const Table *table = stream->table;
    const Rows *rows = &table->rows;
    const int64_t waiting = rows->end - rows->begin,
                  line_bytes = 1 + waiting / (1 + count_line_ends(rows->text + rows->begin, waiting)),
                  row_bytes = (int64_t)(sizeof(ParsedRow) + (size_t)stream->pass.slots * sizeof(float)),
                  column_bytes = table->width * (int64_t)sizeof(TableColumn);
    // Each draft copies the columns, so a wide table needs larger pieces to repay that.
    const int64_t fewest = clamp64(max64(column_bytes, FEWEST_ROWS * line_bytes), FEWEST_BYTES, MOST_BYTES),
                  piece_bytes = max64(fewest, min64(TEXT_BYTES, ROW_BYTES / row_bytes * line_bytes)),
                  lines = divide_up(piece_bytes, line_bytes),
                  slot_bytes = 2 * piece_bytes + lines * row_bytes + column_bytes,
                  threads = clamp64(table->how.threads, 1, MOST_THREADS),
                  slots = min64(SLOTS_A_THREAD * threads, threads * THREAD_BYTES / slot_bytes);
    stream->most_lines = max64(SHORTER_LINES * lines, SHORTER_LINES * (int64_t)ROW_BYTES / row_bytes);
    stream->job = (PipelineJob){.context = stream,
                                .slots = (int)slots,
                                .threads = (int)min64(threads, slots),
                                .fill = cut_piece,
                                .work = make_draft};
    return table->how.piece_bytes ? table->how.piece_bytes : piece_bytes;
}

RowStream *row_stream_open(Table *table, RowPass pass) {
    RowStream *stream = POOL_NEW(table->pool, RowStream, 1);
    if (!stream)
        return NULL;
    stream->table = table;
    stream->pass = pass;
    stream->pretrained = table->how.subwords ? table->settings->texts.pretrained : NULL;
    stream->tokenizers[0] = (ThreadTokenizer){table->how.subwords, .was_tried = true};
    stream->own_record = POOL_NEW(&stream->pool, float, pass.slots);
    if (stream->own_record && cutter_open(&stream->cutter, &table->rows, plan_pieces(stream)))
        return stream;
    row_stream_close(stream);
    return NULL;
}

// Without memory it goes on alone.
static void start_threads(RowStream *stream) {
    stream->slots = POOL_NEW(&stream->pool, Slot, stream->job.slots);
    for (int i = 0; stream->slots && i < stream->job.slots; i++)
        stream->slots[i].can_draft = draft_reset(&stream->slots[i].draft, stream->table);
    stream->pipeline = stream->slots ? pipeline_start(&stream->job) : NULL;
}

static bool take_piece(RowStream *stream) {
    Table *table = stream->table;
    if (stream->pieces++ == PIECES_ALONE && stream->job.threads > 1)
        start_threads(stream);
    if (stream->slot)
        stream->slot->can_draft = draft_reset(&stream->slot->draft, table);
    Slot *slot = stream->slot = stream->pipeline ? &stream->slots[pipeline_take(stream->pipeline)] : NULL;
    if (!slot)
        cutter_next(&stream->cutter, &stream->own_piece);
    const TextPiece *piece = slot ? &slot->piece : &stream->own_piece;
    if (!cutter_report(&stream->cutter, piece))
        return false;
    stream->is_last_piece = piece->is_last;
    stream->draft = slot && slot->can_draft && draft_holds(&slot->draft, piece, table) ? &slot->draft : NULL;
    stream->next_row = 0;
    if (!stream->draft)
        return rows_append(&table->rows, piece->text, piece->bytes, piece->is_last);
    draft_accept(stream->draft, table);
    return true;
}

// These two return ROW_END at the end of the piece.
static RowStatus next_drafted_row(RowStream *stream, ParsedRow **row) {
    Draft *draft = stream->draft;
    if (stream->next_row == draft->count) {
        stream->empty_rows += draft->table.empty_rows;
        return ROW_END;
    }
    *row = &draft->rows[stream->next_row++];
    return draft_finish_row(draft, *row, stream->table);
}

static RowStatus next_own_row(RowStream *stream, ParsedRow **row) {
    Table *table = stream->table;
    const RowStatus status = table_next_row(table);
    stream->empty_rows += table->empty_rows;
    stream->own_row = (ParsedRow){.line = table->rows.line, .record = stream->own_record};
    *row = &stream->own_row;
    return status == ROW_READ ? stream->pass.parse(table, *row) : status;
}

RowStatus row_stream_next(RowStream *stream, const ParsedRow **row) {
    ParsedRow *next = NULL;
    RowStatus status = ROW_END;
    while ((status = (stream->draft ? next_drafted_row : next_own_row)(stream, &next)) == ROW_END) {
        if (stream->is_last_piece)
            return ROW_END;
        if (!take_piece(stream))
            return ROW_FAILED;
    }
    next->empty_rows += stream->empty_rows;
    stream->empty_rows = 0;
    *row = next;
    return status;
}

void row_stream_close(RowStream *stream) {
    if (!stream)
        return;
    pipeline_stop(stream->pipeline);
    for (int i = 0; stream->slots && i < stream->job.slots; i++) {
        text_piece_free(&stream->slots[i].piece);
        draft_close(&stream->slots[i].draft);
    }
    for (int i = 1; i < MOST_THREADS; i++)
        subwords_close(stream->tokenizers[i].subwords);
    text_piece_free(&stream->own_piece);
    cutter_close(&stream->cutter);
    pool_free(&stream->pool);
}
