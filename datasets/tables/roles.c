#include "datasets/tables/roles.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "datasets/common/targets.h"
#include "datasets/tables/calendar.h"
#include "datasets/tables/cells.h"
#include "datasets/tables/headerless.h"
#include "datasets/tables/kinds.h"

typedef struct {
    Table *table;
    const Dialect *dialect;
    NameIndex names; // of the columns
} Roles;

static bool name_columns(Roles *roles) {
    Table *table = roles->table;
    const SampleRow *header = roles->dialect->header;
    if (table->how.known && !(header && table->how.known->has_header) &&
        !headerless_name_columns(table, roles->dialect))
        return false;
    for (int i = 0; i < table->width; i++) {
        TableColumn *column = &table->columns[i];
        if (!column->name)
            column->name = header ? table->header[i] : "";
        column->unnamed = column->name && !*column->name;
        if (column->unnamed)
            column->name = pool_format(table->pool, "%d", i + 1);
        if (!column->name || !name_index_add(&roles->names, column->name))
            return false;
    }
    return true;
}

static bool refuse_column(const Roles *roles, const char *name, const char *purpose) {
    const Table *table = roles->table;
    const SampleRow *header = roles->dialect->header;
    Suggestion suggestion = {.given = name};
    if (!header)
        return refuse("%s has no column '%.100s' %s: without a header, its columns are numbered from 1 to %d",
                      table->path, name, purpose, table->width);
    for (int i = 0; i < table->width; i++)
        suggestion_offer(&suggestion, table->columns[i].name);
    refuse("%s:%" PRId64 ": there is no column '%.100s' %s", table->path, header->line, name, purpose);
    if (!table->file) {
        error_append("; on standard input, the first line is the header");
        return false;
    }
    if (table->width == 1 && table->settings->separator) {
        error_append("; data.separator does not split this row, so try data.separator=auto");
        return false;
    }
    if (table->width == 1 && strchr(table->columns->name, ' ')) {
        error_append(
            "; no comma, semicolon, tab or bar separates the cells; for spaces, set data.separator=space");
        return false;
    }
    suggestion_append(&suggestion);
    if (strchr(name, ',') && !table->how.known)
        error_append("; a list is written as [a, b]");
    else if (cell_is_number(header->cells->text))
        error_append(table->how.known ? "; if this row is no header, set data.header=false"
                                      : "; if this row is no header, give columns by their number, from 1");
    return false;
}

static TableColumn *find_column(const Roles *roles, const char *name, const char *purpose) {
    Table *table = roles->table;
    int place = name_index_find(&roles->names, name);
    if (place < 0 && !table->how.known)
        place = column_number(name, table->width) - 1;
    if (place < 0)
        refuse_column(roles, name, purpose);
    return place < 0 ? NULL : &table->columns[place];
}

static bool check_unique(const Roles *roles) {
    const Table *table = roles->table;
    for (int i = 0; i < table->width; i++) {
        int first = name_index_find(&roles->names, table->columns[i].name);
        if (first != i && table->columns[first].role != COLUMN_IGNORED)
            return refuse("%s:%" PRId64 ": columns %d and %d are both called '%.100s'; rename one",
                          table->path, roles->dialect->header ? roles->dialect->header->line : 1, first + 1,
                          i + 1, table->columns[i].name);
        if (first != i)
            table->columns[i].role = COLUMN_IGNORED;
    }
    return true;
}

static bool add_target(Table *table, const TargetRequest *target, TableColumn *column) {
    if (column->role == COLUMN_TEXT || column->role == COLUMN_WEIGHT ||
        (column->role == COLUMN_ID && column->declared))
        return refuse("%s: the target '%.100s' is data.%s too", table->path, column->name,
                      column_roles[column->role]);
    if (column->target || (column->role == COLUMN_IGNORED && !table->how.known))
        return refuse("%s: the target '%.100s' is %s", table->path, column->name,
                      column->target ? "given twice" : "in data.ignore too");
    const bool is_list = lists_labels(table->settings, target),
               feeds = target->kind == TARGET_NUMBERS &&
                       (table->how.known ? column->role == COLUMN_NUMBER
                                         : table->how.series && table->how.series->horizon > 0);
    column->target = target;
    column->role = feeds ? COLUMN_NUMBER : COLUMN_TARGET;
    column->declared |= feeds || is_list;
    column->fed_target = feeds ? 1 + table->targets.count : 0;
    column->holds_words = is_list || is_one_class(target, target->names.count);
    column->slot = feeds ? column->slot : table->targets.count;
    if (column->holds_words)
        table->word_targets[table->word_target_count++] = column;
    return POOL_APPEND(table->pool, table->targets.names, table->targets.count, column->name);
}

// A target with a node was named by an output, which an error then points to.
static bool add_targets(const Roles *roles) {
    Table *table = roles->table;
    for (const TargetRequest *target = table->how.requests->items;
         target < table->how.requests->items + table->how.requests->count; target++)
        for (int i = 0; i < target->names.count; i++) {
            const char *purpose = table->how.known ? "to score against"
                                  : target->node   ? "to be its target"
                                                   : "for data.target";
            TableColumn *column = find_column(roles, target->names.names[i], purpose);
            if (column && add_target(table, target, column))
                continue;
            if (target->node && !table->how.known)
                node_blame(target->node);
            return false;
        }
    return true;
}

static bool mark(const Roles *roles, const Names *names, const char *purpose, ColumnRole role) {
    for (int i = 0; i < names->count; i++) {
        TableColumn *column = find_column(roles, names->names[i], purpose);
        if (!column)
            return false;
        if (column->declared &&
            (column->role == COLUMN_WEIGHT || (role == COLUMN_WEIGHT && column->role == COLUMN_ID)))
            return refuse("%s: '%.100s' cannot be both data.%s and data.%s", roles->table->path, column->name,
                          column_roles[column->role], column_roles[role]);
        column->role = role;
        column->declared = true;
        column->is_verbatim = role == COLUMN_CATEGORY && !roles->table->how.is_former &&
                              !columns_find(roles->table->how.former, column->name);
    }
    return true;
}

// For a key that has the name of its role. `name` may be NULL.
static bool mark_one(const Roles *roles, const char *name, ColumnRole role) {
    return mark(roles, &(Names){&name, name != NULL}, format_short("for data.%s", column_roles[role]).text,
                role);
}

// The column of another table that a key names, where a number counts in the training table.
static int find_by_key(const Roles *roles, const char *name) {
    const Columns *known = roles->table->how.known;
    const int place = name_index_find(&roles->names, name),
              number = column_number(name, known ? known->count : roles->table->width);
    return place >= 0 || !number ? place
           : known               ? name_index_find(&roles->names, known->columns[number - 1].name)
                                 : number - 1;
}

// Groups are no input, unless they are listed as categories.
static bool find_groups(const Roles *roles, const Node *names) {
    Table *table = roles->table;
    for (int i = 0; names && i < names->count; i++) {
        const int place = find_by_key(roles, names->items[i]->text);
        if (place < 0 && table->how.known) // it may be one series alone
            continue;
        if (place < 0)
            return refuse_column(roles, names->items[i]->text, "for data.group");
        TableColumn *column = &table->columns[place];
        if (column->target)
            return refuse(
                "%s: the target '%.100s' is data.group too, so no value of it would be both trained "
                "on and held out; name a column such as the patient or the customer",
                table->path, column->name);
        column->role = column->declared ? column->role : COLUMN_IGNORED;
        if (!POOL_APPEND(table->pool, table->groups, table->group_count, column))
            return false;
    }
    return true;
}

static bool find_series_columns(const Roles *roles) {
    Table *table = roles->table;
    const SeriesSettings *series = table->how.series;
    if (!series || table->how.is_former)
        return true;
    if (!find_groups(roles, series->group))
        return false;
    if (series->time && strcasecmp(series->time, "none") == 0)
        return true;
    const bool is_named = series->time && strcasecmp(series->time, "auto") != 0;
    const int time = is_named ? find_by_key(roles, series->time) : -1;
    if (is_named && time < 0)
        return refuse_column(roles, series->time, "for data.time");
    return calendar_find_times(table, roles->dialect, is_named ? &table->columns[time] : NULL);
}

static void take_slots(Table *table, TableColumn *column) {
    column->slot = table->inputs;
    table->inputs += column->role == COLUMN_DATE ? DATE_FEATURES : 1;
}

// The files' names are read as the table's one column of categories.
static bool keep_only_files(const Roles *roles) {
    Table *table = roles->table;
    TableColumn *files = find_column(roles, table->settings->file, "for data.file");
    if (!files)
        return false;
    if (files->target || files->role == COLUMN_WEIGHT)
        return refuse("%s: '%.100s' cannot be both data.file and data.%s", table->path, files->name,
                      files->target ? "target" : "weight");
    for (TableColumn *column = table->columns; column < table->columns + table->width; column++) {
        if (column != files && column->role == COLUMN_CATEGORY && column->declared)
            return refuse("%s: '%.100s' is in data.categorical, but is no target", table->path, column->name);
        if (column_is_feature(column->role))
            column->role = COLUMN_IGNORED;
    }
    files->role = COLUMN_CATEGORY;
    files->declared = files->is_verbatim = true;
    return true;
}

static bool roles_from_config(const Roles *roles) {
    Table *table = roles->table;
    const TableSettings *settings = table->settings;
    if (!kinds_guess(table, roles->dialect))
        return false;
    if (table->header && table->columns->unnamed) // the row numbers that pandas and R save
        table->columns->role = COLUMN_ID;
    if (!mark(roles, &settings->categorical, "for data.categorical", COLUMN_CATEGORY) ||
        !mark(roles, &settings->ignore, "to ignore", COLUMN_IGNORED) ||
        !mark_one(roles, settings->id, COLUMN_ID) || !mark_one(roles, settings->weight, COLUMN_WEIGHT) ||
        !mark_one(roles, settings->text, COLUMN_TEXT) || !add_targets(roles) ||
        (settings->file && !keep_only_files(roles)))
        return false;
    for (TableColumn *column = table->columns; column < table->columns + table->width; column++)
        if (column_is_feature(column->role) && settings->text && !table->how.keeps_columns)
            column->role = COLUMN_IGNORED;
        else if (column->role == COLUMN_ID && column->declared)
            table->id_column = column;
    if (!find_groups(roles, table->how.group) || !find_series_columns(roles) ||
        !kinds_leave_out_identifiers(table, roles->dialect))
        return false;
    for (TableColumn *column = table->columns; column < table->columns + table->width; column++)
        if (column_is_feature(column->role))
            take_slots(table, column);
    return table->inputs || settings->text ||
           refuse("%s has no column to learn from, beside its target%s", table->path,
                  table->width == 1 ? "; data.separator says what separates the cells" : "");
}

// One that had this role in the training table may be absent, and `*found` then stays NULL.
static bool find_optional(const Roles *roles, const char *name, ColumnRole role, TableColumn **found) {
    const Columns *known = roles->table->how.known;
    const int place = name ? find_by_key(roles, name) : -1,
              number = name ? column_number(name, known->count) : 0;
    if (place >= 0)
        *found = &roles->table->columns[place];
    for (int i = 0; name && i < known->count; i++)
        if (known->columns[i].role == role &&
            (role == COLUMN_ID || number == i + 1 || strcasecmp(known->columns[i].name, name) == 0))
            return true;
    return !name || place >= 0 ||
           refuse_column(roles, name, format_short("for data.%s", column_roles[role]).text);
}

static bool find_id(const Roles *roles) {
    return find_optional(roles, roles->table->settings->id, COLUMN_ID, &roles->table->id_column);
}

static bool find_weights(const Roles *roles) {
    TableColumn *column = NULL;
    if (!find_optional(roles, roles->table->settings->weight, COLUMN_WEIGHT, &column))
        return false;
    if (column && column->role != COLUMN_IGNORED)
        return refuse("%s: '%.100s' is an input of the model, so it cannot be data.weight",
                      roles->table->path, column->name);
    if (column)
        column->role = COLUMN_WEIGHT;
    return true;
}

static bool roles_from_training(const Roles *roles) {
    Table *table = roles->table;
    const Columns *known = table->how.known;
    for (const Column *wanted = known->columns; wanted < known->columns + known->count; wanted++) {
        const int place = name_index_find(&roles->names, wanted->name);
        if (place >= 0) {
            table->columns[place].unit = wanted->unit;
            table->columns[place].date_order = wanted->date_order;
            table->columns[place].is_verbatim = wanted->is_verbatim;
        }
        if (!column_is_input(wanted->role))
            continue;
        TableColumn *column = find_column(roles, wanted->name, "to give the model");
        if (!column)
            return false;
        if (column->role != COLUMN_IGNORED)
            return refuse("%s: the column '%.100s' could be either of two that the model takes", table->path,
                          column->name);
        column->name = wanted->name;
        column->role = wanted->role;
        column->training_mean = wanted->fill;
        if (column_is_feature(column->role))
            take_slots(table, column);
    }
    for (int i = 0; i < table->width; i++)
        table->columns[i].declared = true;
    if (table->how.requests && table->settings->id && find_by_key(roles, table->settings->id) >= 0)
        table->id_column = &table->columns[find_by_key(roles, table->settings->id)];
    return (table->how.requests ? find_weights(roles) && add_targets(roles) : find_id(roles)) &&
           find_series_columns(roles);
}

// The features have their slots, and the targets their places among themselves.
static void finish_slots(Table *table) {
    const int features = table->inputs;
    table->inputs += table->settings->text ? table->settings->texts.context : 0;
    table->slots = table->inputs + table->targets.count;
    for (TableColumn *column = table->columns; column < table->columns + table->width; column++) {
        column->holds_words |= column->role == COLUMN_CATEGORY;
        if (column->role == COLUMN_TARGET) {
            column->slot += table->inputs;
        } else if (column->role == COLUMN_TEXT) {
            column->slot = features;
            table->text_column = column;
            if (table->settings->texts.tokens.kind == TOKENS_PRETRAINED) // white space may be tokens
                table->rows.exact_column = (int)(column - table->columns) + 1;
        } else if (column->role == COLUMN_WEIGHT) {
            column->slot = table->slots++;
            table->weight_column = column;
        }
    }
}

static bool copy_header(Table *table, const SampleRow *header) {
    table->header = POOL_NEW(table->pool, const char *, table->width);
    for (int i = 0; table->header && i < table->width; i++)
        if (!(table->header[i] = cell_name(table->pool, header->cells[i].text)))
            return false;
    return table->header != NULL;
}

bool roles_assign(Table *table, const Dialect *dialect) {
    Pool pool = {0};
    Roles roles = {table, dialect, {&pool}};
    table->width = dialect->width;

    table->columns = POOL_NEW(table->pool, TableColumn, table->width);
    bool ok =
        table->columns && (!dialect->header || copy_header(table, dialect->header)) && name_columns(&roles) &&
        (table->how.known ? roles_from_training(&roles) : roles_from_config(&roles)) && check_unique(&roles);
    if (ok)
        finish_slots(table);
    pool_free(&pool);
    return ok;
}
