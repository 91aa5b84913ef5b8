#include "datasets/tables/look_ahead.h"

#include "datasets/tables/calendar.h"
#include "datasets/tables/reader.h"
#include "datasets/tables/row_stream.h"
#include "datasets/tables/words.h"

static RowStatus look_at_row(Table *table, ParsedRow *row) {
    if (table->rows.count != table->width)
        return ROW_READ;
    calendar_look(table);
    row->tokens = table->text_column ? tokens_count(table, table->text_column) : 0;
    return row->tokens < 0 ? ROW_FAILED : ROW_READ;
}

static bool read_on(Table *table, int *longest_text) {
    const TextSettings *texts = &table->settings->texts;
    RowStream *stream = row_stream_open(table, (RowPass){.parse = look_at_row});
    RowStatus status = stream ? ROW_READ : ROW_FAILED;
    *longest_text = 1;
    while (status == ROW_READ &&
           ((table->text_column && *longest_text < texts->context) || calendar_is_unsettled(table))) {
        const ParsedRow *row = NULL;
        if ((status = row_stream_next(stream, &row)) == ROW_READ)
            *longest_text = (int)max64(*longest_text, row->tokens);
    }
    row_stream_close(stream);
    return status != ROW_FAILED;
}

bool table_look_ahead(Table *table, TableSettings *settings) {
    if (!settings->text && !calendar_is_unsettled(table))
        return true;
    const TableColumn *earlier = table->columns;
    const int width = table->width;
    Table again = {.pool = table->pool, .how = table->how};
    int longest_text = 0;
    if (!read_on(table, &longest_text))
        return false;
    table_close(table);
    *table = again;
    settings->texts.context = settings->text ? longest_text : 0;
    if (!table_open(table))
        return false;
    for (int i = 0; i < min64(width, table->width); i++)
        table->columns[i].date_order = earlier[i].date_order;
    return true;
}
