#include "datasets/tables/draft.h"

#include <stdlib.h>
#include <string.h>

#include "datasets/tables/numbers.h"
#include "datasets/tables/reader.h"
#include "datasets/tables/words.h"

// None is ever taken back, so a table with as many as before has the same ones. Most decimal marks are not
// among them, since a wide table finds those one by one, and each would undo all drafts in hand.
static int count_decisions(const Table *table) {
    int count = table->has_noted_header + table->has_noted_quotes;
    for (const TableColumn *column = table->columns; column < table->columns + table->width; column++)
        count += column->holds_words + (column->date_order != DATES_UNSETTLED) +
                 (column->decimal && column->decimal == table->thousands);
    return count;
}

// `column` may be NULL.
static TableColumn *same_column(const Table *copy, const Table *table, const TableColumn *column) {
    return column ? copy->columns + (column - table->columns) : NULL;
}

static void point_at_own_columns(Table *copy, const Table *table) {
    copy->id_column = same_column(copy, table, table->id_column);
    copy->text_column = same_column(copy, table, table->text_column);
    copy->weight_column = same_column(copy, table, table->weight_column);
    copy->calendar.time = same_column(copy, table, table->calendar.time);
    copy->calendar.clock = same_column(copy, table, table->calendar.clock);
    for (int i = 0; i < CALENDAR_PARTS; i++)
        copy->calendar.parts[i] = same_column(copy, table, table->calendar.parts[i]);
    for (int i = 0; i < table->word_target_count; i++)
        copy->word_targets[i] = same_column(copy, table, table->word_targets[i]);
    for (int i = 0; i < table->group_count; i++)
        copy->groups[i] = same_column(copy, table, table->groups[i]);
}

bool draft_reset(Draft *draft, const Table *table) {
    Table *copy = &draft->table;
    const Table before = *copy;
    pool_free(&draft->pool);
    *copy = *table;
    copy->pool = &draft->pool;
    copy->how.origin.notes = &draft->notes;
    copy->new_words = &draft->new_words;
    copy->rows = before.rows;
    rows_follow_rules(&copy->rows, &table->rows);
    copy->columns = pool_copy(&draft->pool, table->columns, (size_t)table->width * sizeof(TableColumn));
    copy->groups = POOL_NEW(&draft->pool, TableColumn *, table->group_count);
    if (!copy->columns || !copy->groups)
        return false;
    point_at_own_columns(copy, table);
    for (TableColumn *column = copy->columns; column < copy->columns + copy->width; column++)
        column->present = column->numbers = column->stray_words = 0;
    draft->decisions = count_decisions(table);
    draft->notes = (Notes){&draft->pool};
    draft->new_words = (NewWords){0};
    draft->count = draft->numbered_words = 0;
    draft->is_whole = false;
    return true;
}

static bool reserve_rows(Draft *draft, int64_t rows, int slots) {
    if (rows <= draft->capacity)
        return true;
    free(draft->rows);
    free(draft->records);
    rows += rows / 8;
    draft->rows = malloc((size_t)rows * sizeof(ParsedRow));
    draft->records = calloc((size_t)(rows * slots + 1), sizeof(float));
    draft->capacity = draft->rows && draft->records ? rows : 0;
    return draft->capacity > 0;
}

void draft_parse(Draft *draft, const TextPiece *piece, const RowPass *pass, struct Subwords *subwords) {
    Table *table = &draft->table;
    table->how.subwords = subwords;
    table->rows.lines_read = piece->lines_before;
    if (!reserve_rows(draft, piece->lines + 1, pass->slots) ||
        !rows_give(&table->rows, piece->text, piece->bytes, true))
        return;
    RowStatus status = ROW_READ;
    while ((status = table_next_row(table)) == ROW_READ) {
        ParsedRow *row = &draft->rows[draft->count];
        *row = (ParsedRow){.line = table->rows.line,
                           .empty_rows = table->empty_rows,
                           .record = draft->records + draft->count++ * pass->slots};
        status = pass->parse(table, row);
        if (status == ROW_FAILED)
            return;
        if (status == ROW_BAD && !(row->problem = pool_text(&draft->pool, error_last()->message)))
            return;
    }
    draft->is_whole = status == ROW_END && count_decisions(table) == draft->decisions;
}

bool draft_holds(const Draft *draft, const TextPiece *piece, const Table *table) {
    const Rows *rows = &table->rows;
    if (!draft->is_whole || rows->begin < rows->end || rows->lines_read != piece->lines_before ||
        count_decisions(table) != draft->decisions)
        return false;
    for (int i = 0; i < table->width; i++)
        if (!numbers_would_agree(&draft->table.columns[i], &table->columns[i]))
            return false;
    return true;
}

void draft_accept(const Draft *draft, Table *table) {
    for (int i = 0; i < table->width; i++) {
        const TableColumn *own = &draft->table.columns[i];
        TableColumn *column = &table->columns[i];
        column->present += own->present;
        column->numbers += own->numbers;
        column->stray_words += own->stray_words;
        column->has_whole_numbers |= own->has_whole_numbers;
        column->shows_mark |= own->shows_mark;
    }
    table->longest_text = (int)max64(table->longest_text, draft->table.longest_text);
    table->rows.lines_read = draft->table.rows.lines_read;
}

RowStatus draft_finish_row(Draft *draft, const ParsedRow *row, Table *table) {
    for (; draft->numbered_words < draft->new_words.count; draft->numbered_words++) {
        const NewWord *word = &draft->new_words.words[draft->numbered_words];
        if (word->line != row->line)
            break;
        table->rows.line = row->line;
        if (new_word_number(table, word) != ROW_READ)
            return ROW_FAILED;
    }
    if (row->problem)
        refuse("%s", row->problem);
    return row->problem ? ROW_BAD : ROW_READ;
}

void draft_close(Draft *draft) {
    rows_free(&draft->table.rows);
    pool_free(&draft->pool);
    free(draft->rows);
    free(draft->records);
}
