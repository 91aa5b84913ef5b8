#include "datasets/tables/pieces.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/encoding.h"

// Counting in bytes lets the compiler take a whole vector at each step.
int64_t count_line_ends(const char *text, int64_t bytes) {
    enum { RUN = 240 };
    int64_t count = 0;
    for (int64_t done = 0; done < bytes; done += RUN) {
        const int64_t end = min64(done + RUN, bytes);
        uint8_t in_run = 0;
        for (int64_t i = done; i < end; i++)
            in_run += (text[i] == '\n') | ((text[i] == '\r') & (text[i + 1] != '\n'));
        count += in_run;
    }
    return count;
}

bool cutter_open(Cutter *cutter, Rows *rows, int64_t piece_bytes) {
    const int64_t waiting = rows->end - rows->begin;
    *cutter = (Cutter){.file = rows->file,
                       .notes = rows->file->origin.notes,
                       .separator = rows->separator,
                       .ignores_quotes = rows->ignores_quotes,
                       .piece_bytes = piece_bytes,
                       .rest = malloc((size_t)max64(waiting, piece_bytes + LONGEST_CHARACTER)),
                       .end = waiting,
                       .lines = rows->lines_read,
                       .ended = rows->ended};
    if (!cutter->rest)
        return fail("out of memory while reading %s", rows->path);
    memcpy(cutter->rest, rows->text + rows->begin, (size_t)waiting);
    text_file_forgo_read_ahead(rows->file);
    rows->file = NULL;
    return rows_give(rows, "", 0, false);
}

// The start of the line that has the byte at `place`.
static int64_t line_start(const char *text, int64_t place) {
    while (place > 0 && text[place - 1] != '\n' && (text[place - 1] != '\r' || text[place] == '\n'))
        place--;
    return place;
}

// The quote that seems to have opened a cell which `place` is still in, or -1. Pairs of quotes change
// nothing, and the last single one seems to open a cell if it stands where one starts. Counting all quotes
// would be exact for most files, but a single 5" nail would mislead it from there on.
static int64_t open_quote(const Cutter *cutter, const char *text, int64_t place) {
    for (const char *last; !cutter->ignores_quotes && (last = memrchr(text, '"', (size_t)place));) {
        for (place = last - text; place > 0 && text[place - 1] == '"';)
            place--;
        if ((last - text - place) % 2)
            continue;
        int64_t start = place;
        while (start > 0 && text[start - 1] == ' ' && cutter->separator != ' ')
            start--;
        return !start || text[start - 1] == cutter->separator || strchr("\r\n", text[start - 1]) ? place : -1;
    }
    return -1;
}

// The last line end that seems to lie outside quotes, else the last of all, else 0. A CR at the very end
// may be half of a CRLF.
static int64_t find_cut(const Cutter *cutter, const char *text, int64_t bytes) {
    const int64_t last = text[bytes - 1] == '\n' ? bytes : line_start(text, bytes - 1);
    int64_t cut = last;
    for (int64_t quote; cut > bytes / 2 && (quote = open_quote(cutter, text, cut)) >= 0;)
        cut = line_start(text, quote);
    return cut > bytes / 2 ? cut : last;
}

static bool read_on(Cutter *cutter, TextPiece *piece) {
    for (int64_t got = 0; !cutter->ended && piece->bytes < cutter->piece_bytes; piece->bytes += got) {
        const int64_t room = cutter->piece_bytes + LONGEST_CHARACTER - piece->bytes;
        if (!text_file_read(cutter->file, piece->text + piece->bytes, room, &got))
            return false;
        cutter->ended = got == 0;
    }
    return true;
}

static bool fill_piece(Cutter *cutter, TextPiece *piece) {
    if (!piece->text && !(piece->text = malloc((size_t)cutter->piece_bytes + LONGEST_CHARACTER + 1)))
        return fail("out of memory while reading %s", cutter->file->origin.name);
    const int64_t taken = piece->bytes = min64(cutter->end - cutter->begin, cutter->piece_bytes);
    memcpy(piece->text, cutter->rest + cutter->begin, (size_t)taken);
    cutter->begin += taken;
    if (!read_on(cutter, piece))
        return false;
    const int64_t bytes = piece->bytes;
    piece->text[bytes] = '\0';
    piece->is_last = cutter->ended && cutter->begin == cutter->end;
    const int64_t cut = piece->is_last ? bytes : find_cut(cutter, piece->text, bytes);
    piece->ends_line = cut > 0;
    piece->bytes = cut > 0 || piece->is_last ? cut : bytes - (piece->text[bytes - 1] == '\r');
    if (bytes > taken) {
        cutter->begin = cutter->end = bytes - piece->bytes;
        memcpy(cutter->rest, piece->text + piece->bytes, (size_t)cutter->end);
    }
    cutter->begin -= bytes - piece->bytes;
    piece->lines_before = cutter->lines;
    cutter->lines += piece->lines = count_line_ends(piece->text, piece->bytes);
    return true;
}

void cutter_next(Cutter *cutter, TextPiece *piece) {
    pool_free(&piece->pool);
    piece->notes = (Notes){&piece->pool};
    cutter->file->origin.notes = &piece->notes;
    piece->has_failed = !fill_piece(cutter, piece);
    cutter->file->origin.notes = cutter->notes;
    if (piece->has_failed) {
        piece->is_last = true;
        piece->error = *error_last();
    }
}

bool cutter_report(const Cutter *cutter, const TextPiece *piece) {
    for (int i = 0; i < piece->notes.count; i++)
        if (!notes_add(cutter->notes, "%s", piece->notes.texts[i]))
            return false;
    if (piece->has_failed)
        *error_last() = piece->error;
    return !piece->has_failed;
}

void cutter_close(Cutter *cutter) {
    free(cutter->rest);
    *cutter = (Cutter){0};
}

void text_piece_free(TextPiece *piece) {
    free(piece->text);
    pool_free(&piece->pool);
}
