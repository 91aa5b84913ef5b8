#include "datasets/tables/prepared_table.h"

#include <string.h>

#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/data/schema.h"
#include "datasets/tables/cells.h"

typedef struct {
    Table table;
    bool skips;
} Job;

// Even where a bad row is an error, a few more are read, because a bad column explains more than a bad row.
static bool write_records(Table *table, bool skips, Preparation *out) {
    enum { BLOCK_VALUES = 256 << 10, PATIENCE = 5000 };
    int64_t at_once = max64(1, BLOCK_VALUES / table->slots), held = 0, rows_left = PATIENCE;
    float *block = POOL_NEW(table->pool, float, at_once * table->slots);
    RowStatus status = block ? ROW_READ : ROW_FAILED;
    while (status != ROW_FAILED && status != ROW_END && rows_left) {
        status = rows_next(&table->rows);
        if (status == ROW_READ)
            status = table_read_record(table, block + held * table->slots);
        if (status == ROW_BAD && !problems_add(&out->problems))
            return false;
        held += status == ROW_READ;
        rows_left -= out->problems.count && !skips;
        if (held == at_once || status == ROW_END) {
            if (!preparation_append(out, block, held * table->slots * (int64_t)sizeof *block))
                return false;
            text_file_show_progress(table->file);
            held = 0;
        }
    }
    if (status == ROW_END)
        return table_judge_words(table);
    return out->problems.count && !skips && error_last()->kind == ERROR_INPUT; // the first one gets reported
}

static bool describe_column(Pool *pool, const TableColumn *from, Column *to) {
    bool is_blank =
        from->unnamed && !from->present && from->role == COLUMN_NUMBER; // from a trailing separator
    *to = (Column){from->name, is_blank ? COLUMN_IGNORED : from->role};
    to->categories = (Names){POOL_NEW(pool, const char *, from->words.count), from->words.count};
    for (int i = 0; to->categories.names && i < from->words.count; i++) {
        to->categories.names[i] = from->role == COLUMN_TEXT ? from->words.keys[i].bytes
                                                            : cell_name(pool, from->words.keys[i].bytes);
        if (!to->categories.names[i])
            return false;
    }
    return to->categories.names != NULL;
}

// The digest covers what training sees, and nothing of how the file was saved.
static json_t *describe(const Table *table, Preparation *out) {
    Columns columns = {POOL_NEW(table->pool, Column, table->width), table->width, table->has_header,
                       table->targets};
    json_t *slots = json_array(), *present = json_array(), *classes = json_array();
    for (int i = 0; columns.columns && i < table->width; i++) {
        Column *column = &columns.columns[i];
        slots = json_with_item(slots, describe_column(table->pool, &table->columns[i], column)
                                          ? json_integer(table->columns[i].slot)
                                          : NULL);
        present = json_with_item(present, json_integer(table->columns[i].present));
        classes =
            json_with_item(classes, names_to_json(slots && column->role == COLUMN_TARGET ? &column->categories
                                                                                         : &(Names){0}));
        for (int word = -1; slots && column->role >= COLUMN_TARGET && word < column->categories.count;
             word++) {
            const char *text = word < 0 ? column->name : column->categories.names[word];
            hash_add(&out->content, text, strlen(text) + 1);
        }
    }
    return json_pack("{s:i, s:i, s:o, s:o, s:o, s:o}", "slots", table->slots, "longest_text",
                     table->longest_text, "slot_of", slots, "present", present, "table",
                     slots && columns.columns ? columns_to_json(&columns) : NULL, "classes", classes);
}

static int count_tokens(const TextSettings *texts, const char *text) {
    Pool pool = {0};
    const char *at = name_to_utf8(&pool, text), *end = at ? at + strlen(at) : NULL;
    int count = at ? 0 : -1;
    while (at && count < texts->context && token_next(texts->tokens, &at, end, &(Key){0}))
        count++;
    pool_free(&pool);
    return count;
}

// Lowers the context to the longest text, so that short texts cost no more under a large one.
static bool narrow_context(Table table, TextSettings *texts) {
    Pool pool = {0};
    table.pool = &pool;
    int longest = 1;
    bool ok = table_open(&table);
    for (RowStatus status; ok && longest < texts->context && (status = rows_next(&table.rows)) != ROW_END;) {
        int count = status == ROW_READ && table.rows.count == table.width
                        ? count_tokens(texts, table.rows.cells[table.text_column - table.columns].text)
                        : 0;
        ok = status != ROW_FAILED && count >= 0;
        longest = (int)max64(longest, count);
    }
    texts->context = longest;
    table_close(&table);
    pool_free(&pool);
    return ok;
}

static bool prepare(Preparation *out, const void *context) {
    const Job *job = context;
    Pool pool = {0};
    Table table = job->table;
    TableSettings settings = *table.settings;
    if (settings.text && !narrow_context(table, &settings.texts))
        return false;
    table.pool = &pool;
    table.settings = &settings;
    bool ok = table_open(&table) && write_records(&table, job->skips, out);
    if (ok && !(out->problems.count && !job->skips)) {
        out->details = describe(&table, out);
        ok = out->details || fail("out of memory");
    }
    table_close(&table);
    pool_free(&pool);
    return ok;
}

static void hash_names(Hash *hash, const Names *names) {
    hash_add(hash, &names->count, sizeof names->count);
    for (int i = 0; i < names->count; i++)
        hash_add(hash, names->names[i], strlen(names->names[i]) + 1);
}

static uint64_t hash_options(const Table *table) {
    const TableSettings *settings = table->settings;
    Hash hash;
    hash_start(&hash);
    int choices[] = {settings->header,
                     settings->separator,
                     settings->decimal,
                     table->keeps_columns,
                     settings->label_separator != NULL,
                     table->known ? 1 + table->known->has_header : 0,
                     table->feeds_targets,
                     settings->texts.tokens,
                     settings->texts.context};
    hash_add(&hash, choices, sizeof choices);
    const Names lists[] = {{(const char **)&settings->weight, settings->weight != NULL},
                           settings->ignore,
                           settings->categorical,
                           {(const char **)&settings->id, settings->id != NULL},
                           {(const char **)&settings->text, settings->text != NULL}};
    for (int i = 0; i < COUNT_OF(lists); i++)
        hash_names(&hash, &lists[i]);
    for (int i = 0; i < table->requests->count; i++) {
        const TargetRequest *target = &table->requests->items[i];
        hash_add(&hash, (int[]){target->kind, target->may_be_missing}, 2 * sizeof(int));
        hash_names(&hash, &target->names);
    }
    for (int i = 0; table->known && i < table->known->count; i++) {
        Column *column = &table->known->columns[i];
        hash_names(&hash, &(Names){&column->name, 1});
        hash_add(&hash, &column->role, sizeof column->role);
        hash_add(&hash, &column->fill, sizeof column->fill);
    }
    return hash_value(&hash);
}

static bool read_details(Pool *pool, PreparedTable *prepared) {
    const json_t *details = prepared->cached.details;
    Columns *columns = &prepared->columns;
    prepared->slots = (int)max64(1, json_integer_value(json_object_get(details, "slots")));
    prepared->longest_text = (int)json_integer_value(json_object_get(details, "longest_text"));
    prepared->rows = prepared->cached.file.bytes / prepared->slots / (int64_t)sizeof(float);
    if (!columns_from_json(pool, json_object_get(details, "table"), columns))
        return false;
    prepared->slot_of = POOL_NEW(pool, int, columns->count);
    for (int i = 0; prepared->slot_of && i < columns->count; i++) {
        Column *column = &columns->columns[i];
        prepared->slot_of[i] =
            (int)json_integer_value(json_array_get(json_object_get(details, "slot_of"), (size_t)i));
        column->missing =
            max64(0, prepared->rows -
                         json_integer_value(json_array_get(json_object_get(details, "present"), (size_t)i)));
        if (column->role == COLUMN_TARGET &&
            !names_from_json(pool, json_array_get(json_object_get(details, "classes"), (size_t)i),
                             &column->categories))
            return false;
    }
    return prepared->slot_of != NULL;
}

bool table_prepare(Pool *pool, const Table *table, Problems *problems, PreparedTable *prepared) {
    CacheKey key = {"table 4", table->path, hash_options(table)};
    bool ok = cache_state_of_file(&key) &&
              cache_open(&key, prepare, &(Job){*table, problems->skips}, problems, &prepared->cached) &&
              read_details(pool, prepared);
    json_object_del(prepared->cached.description, "details"); // about a kilobyte for each column
    prepared->cached.details = NULL;
    return ok;
}
