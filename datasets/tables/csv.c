// The `csv` type: its keys, and a prepared table as a Source.
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "core/base/notice.h"
#include "datasets/tables/features.h"
#include "datasets/tables/table_queries.h"

static bool read_columns(const Option *option, Node *node, void *value) {
    Names *names = value;
    if (node->kind != NODE_LIST && !node_wrap(node, NULL))
        return false;
    *names = (Names){POOL_NEW(node->document->pool, const char *, node->count), node->count};
    for (int i = 0; names->names && i < node->count; i++)
        if (!read_text(option, node->items[i], &names->names[i]))
            return false;
    return names->names != NULL;
}

static bool read_header(const Option *option, Node *node, void *value) {
    bool present = false, is_auto = node_is_word(node, "auto");
    if (!is_auto && !read_bool(option, node, &present))
        return node_refuse(node, "expected auto, true or false, but found %s", node_describe(node).text);
    *(HeaderChoice *)value = is_auto ? HEADER_AUTO : present ? HEADER_PRESENT : HEADER_ABSENT;
    return true;
}

static bool read_separator(const Option *option, Node *node, void *value) {
    static const char *const words[] = {"auto", "comma", "semicolon", "tab", "\\t", "space", "bar"};
    const char *text = NULL;
    if (!read_text(option, node, &text))
        return false;
    if (strlen(text) == 3 && strchr("'\"", text[0]) && text[2] == text[0]) // typed with its quotes
        text = pool_format(node->document->pool, "%c", text[1]);
    for (int i = 0; text && i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0) {
            *(char *)value = "\0,;\t\t |"[i];
            return true;
        }
    *(char *)value = (char)(text ? *text : 0);
    return text && ((!text[1] && !isalnum((unsigned char)*text) && !strchr("\"\r\n.+-", *text)) ||
                    node_refuse(node, "expected auto, tab, space or one mark such as ';', but found %s",
                                node_describe(node).text));
}

#define TABLE(field, reader) OPTION(TableSettings, field, reader)
#define DECIMALS                       \
    .choices = (const char *const[]) { \
        "auto", "point", "comma", NULL \
    }

static const Option options[] = {
    {TABLE(target, read_columns), NULL, "the column to predict, by name or number; a list for regression",
     .required = true},
    {TABLE(id, read_text), NULL, "a column that names the rows in predictions"},
    {TABLE(ignore, read_columns), NULL, "columns to leave out"},
    {TABLE(categorical, read_columns), NULL,
     "columns of categories, even where they look like numbers or names"},
    {TABLE(header, read_header), "auto", "whether a row names the columns"},
    {TABLE(separator, read_separator), "auto", "between cells: one mark, tab or space"},
    {TABLE(decimal, read_choice), "auto", "the decimal mark", DECIMALS},
    {0},
};

static const Option place_options[] = {
    {TABLE(header, read_header), NULL, "whether a row names the columns"},
    {TABLE(separator, read_separator), NULL, "between cells"},
    {TABLE(decimal, read_choice), NULL, "the decimal mark", DECIMALS},
    {0},
};

typedef struct {
    Source source;
    PreparedTable table;
    Encoder encoder;
} TableSource;

static bool read_slots(const PreparedTable *table, Range records, float *slots) {
    int64_t stride = table->slots * (int64_t)sizeof(float);
    return input_read(&table->cached.file, records.begin * stride, slots,
                      (records.end - records.begin) * stride);
}

static void encode_records(const TableSource *own, const float *slots, Range places, float *inputs,
                           void *targets) {
    const int64_t width = tensor_width(&(Tensor){own->source.format.shape}),
                  count = own->source.format.targets;
    for (int64_t i = places.begin; i < places.end; i++, slots += own->table.slots) {
        if (inputs)
            encoder_run(&own->encoder, slots, inputs + i * width);
        if (targets && count)
            memcpy((float *)targets + i * count, slots + own->table.slots - count,
                   (size_t)count * sizeof *slots);
        else if (targets)
            ((int32_t *)targets)[i] = (int32_t)slots[own->table.slots - 1];
    }
}

static bool read_records(const Source *source, Range records, void *inputs, void *targets) {
    enum { BUFFER_VALUES = 16 << 10 };
    const TableSource *own = (const TableSource *)source;
    Pool pool = {0};
    float buffer[BUFFER_VALUES],
        *slots = own->table.slots <= BUFFER_VALUES ? buffer : POOL_NEW(&pool, float, own->table.slots);
    bool ok = slots != NULL;
    for (int64_t first = records.begin, at_once = max64(1, BUFFER_VALUES / own->table.slots);
         ok && first < records.end; first += at_once) {
        int64_t end = min64(first + at_once, records.end);
        ok = read_slots(&own->table, (Range){first, end}, slots);
        if (ok)
            encode_records(own, slots, (Range){first - records.begin, end - records.begin}, inputs, targets);
    }
    pool_free(&pool);
    return ok;
}

static void close_table(Source *source) {
    prepared_close(&((TableSource *)source)->table.cached);
}

static bool adopt_columns(Pool *pool, TableSource *own, const Columns *columns) {
    own->source.format.shape = (Shape)DIMS(1, (int)columns_features(columns));
    return encoder_make(pool, columns, &own->table, own->source.name, &own->encoder);
}

static Source *open_table(Pool *pool, const DataType *type, const SourceRequest *request) {
    (void)type;
    const TableSettings *settings = request->place.options;
    const Columns *known = request->known ? &request->known->table : NULL;
    Table table = {NULL, request->place.path, settings, request->is_training ? NULL : known,
                   true, request->regression};
    TableSource *own = POOL_NEW(pool, TableSource, 1);
    if (!own ||
        (settings->target.count != 1 && (!settings->target.count || !request->regression) &&
         !refuse("data.target has %d columns, but a class is one; to predict several numbers, set loss: mse",
                 settings->target.count)))
        return NULL;
    bool ok = table_prepare(pool, &table, request->problems, &own->table);
    const Columns *columns = &own->table.columns;
    own->source = (Source){table.path,
                           table.path,
                           own->table.rows,
                           {DIMS(1, 1), .targets = request->regression ? columns->targets.count : 0},
                           .read = read_records,
                           .close = close_table,
                           .digest = own->table.cached.digest,
                           .state = own->table.cached.state,
                           .prepared_bytes = own->table.cached.file.bytes};
    for (int i = 0; ok && i < columns->count; i++)
        if (columns->columns[i].role == COLUMN_TARGET)
            own->source.classes = columns->columns[i].categories;
    if (ok && check_has_samples(&own->source, request->problems) &&
        (!known || adopt_columns(pool, own, known)))
        return &own->source;
    close_table(&own->source);
    return NULL;
}

// The records as they are stored, for fitting.
typedef struct {
    Source source;
    const PreparedTable *table;
} SlotSource;

static bool read_stored(const Source *source, Range records, void *inputs, void *targets) {
    (void)targets;
    return read_slots(((const SlotSource *)source)->table, records, inputs);
}

static int count_inputs(const Columns *columns) {
    int count = 0;
    for (int i = 0; i < columns->count; i++)
        count += column_is_input(columns->columns[i].role);
    return count;
}

static void note_oddities(const TableSource *own) {
    const Column *first = own->table.columns.columns;
    if (own->table.columns.has_header && first->role == COLUMN_ID && strcmp(first->name, "1") == 0)
        note("%s: the first column has no name, so it is taken for row numbers and left out",
             own->source.name);
    if (own->source.classes.count > 20 && own->source.classes.count > own->source.count / 4)
        note("%s: the target has %s classes in %s rows; to predict numbers, set loss: mse", own->source.name,
             format_count(own->source.classes.count).text, format_count(own->source.count).text);
}

// The table's own columns, with the inherited inputs in the places of its own.
static bool inherit_columns(Pool *pool, const Columns *own, const Columns *inherited, Columns *merged) {
    const Column *next = inherited->columns;
    *merged = *own;
    merged->columns = pool_copy(pool, own->columns, (size_t)own->count * sizeof(Column));
    for (int i = 0; merged->columns && i < own->count; i++) {
        while (column_is_input(own->columns[i].role) && !column_is_input(next->role))
            next++;
        if (column_is_input(own->columns[i].role)) {
            merged->columns[i] = *next++;
            merged->columns[i].missing = own->columns[i].missing;
        }
    }
    return merged->columns != NULL;
}

// Weights that were trained on the same columns keep their order, fills and categories.
static bool fit_table(Pool *pool, Source *source, const Split *train, const Preprocessing *inherited,
                      Preprocessing *fitted) {
    TableSource *own = (TableSource *)source;
    note_oddities(own);
    if (inherited->table.count && count_inputs(&inherited->table) == count_inputs(&own->table.columns) &&
        adopt_columns(pool, own, &inherited->table)) {
        fitted->shape = inherited->shape;
        fitted->inputs = inherited->inputs;
        return inherit_columns(pool, &own->table.columns, &inherited->table, &fitted->table);
    }
    if (inherited->table.count)
        note("the weights were trained on other columns than %s has, so their first layer starts out wrong; "
             "weights.skip can leave it out",
             source->name);
    SlotSource stored = {*source, &own->table};
    stored.source.format.shape = (Shape)DIMS(1, own->table.slots);
    stored.source.read = read_stored;
    return features_fit(pool, &own->table, &(Split){&stored.source, train->count, train->members}, fitted) &&
           adopt_columns(pool, own, &fitted->table);
}

const DataType csv_data = {
    "csv",      "a table, which may be gzipped", options,          sizeof(TableSettings),
    open_table, .place_options = place_options,  .fit = fit_table, .asker = &table_asker};
