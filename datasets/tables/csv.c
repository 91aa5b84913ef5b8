// The `csv` type: a table of numbers and categories.
#include <string.h>

#include "core/base/notice.h"
#include "datasets/tables/features.h"
#include "datasets/tables/table_queries.h"
#include "datasets/tables/table_source.h"

static const Option options[] = {TABLE_OPTIONS, {0}};

typedef struct {
    TableSource rows;
    Encoder encoder;
} FeatureSource;

static void convert(const TableSource *rows, const float *slots, void *input) {
    encoder_run(&((const FeatureSource *)rows)->encoder, slots, input);
}

static bool read_records(const Source *source, Range records, void *inputs, void *targets) {
    return table_source_read((const TableSource *)source, records, inputs, targets, convert);
}

static bool adopt_columns(Pool *pool, TableSource *own, const Columns *columns) {
    own->source.format.shape = (Shape)DIMS(1, (int)columns_features(columns));
    return encoder_make(pool, columns, &own->table, own->source.name, &((FeatureSource *)own)->encoder);
}

static Source *open_table(Pool *pool, const DataType *type, const SourceRequest *request) {
    (void)type;
    TableSource *own = (TableSource *)POOL_NEW(pool, FeatureSource, 1);
    if (!own || !table_source_open(pool, request, own))
        return NULL;
    own->source.read = read_records;
    if (!request->known || adopt_columns(pool, own, &request->known->table))
        return &own->source;
    own->source.close(&own->source);
    return NULL;
}

// The records as they are stored, for fitting.
typedef struct {
    Source source;
    const PreparedTable *table;
} SlotSource;

static bool read_stored(const Source *source, Range records, void *inputs, void *targets) {
    (void)targets;
    return prepared_table_read(((const SlotSource *)source)->table, records, inputs);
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
    bool as_many =
        inherited->table.count && count_inputs(&inherited->table) == count_inputs(&own->table.columns);
    if (as_many && adopt_columns(pool, own, &inherited->table)) {
        fitted->shape = source->format.shape;
        fitted->inputs = inherited->inputs;
        return inherit_columns(pool, &own->table.columns, &inherited->table, &fitted->table);
    }
    if (as_many && error_last()->kind == ERROR_SYSTEM)
        return false;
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

const DataType csv_data = {"csv",
                           "a table, which may be gzipped",
                           options,
                           sizeof(TableSettings),
                           open_table,
                           .place_options = table_place_options,
                           .has_rows = true,
                           .variant_key = "text",
                           .variant = &labelled_texts,
                           .fit = fit_table,
                           .asker = &table_asker};
