#include "datasets/tables/table_source.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "core/base/notice.h"
#include "datasets/common/targets.h"
#include "datasets/tables/features.h"
#include "datasets/tables/label_lists.h"
#include "datasets/tables/suspects.h"
#include "datasets/text/vocabulary.h"

typedef struct {
    Source source;
    PreparedTable table;
    int first_slots[MOST_FIELDS];
    Encoder encoder; // of `columns`
    FileWords words; // of `text`
    TextSettings texts;
    FeatureRules rules;
    bool is_series;
    LabelLists lists[MOST_FIELDS]; // without labels unless the field is such a column
    TagBlock *tag_block;
} TableSource;

// One field of `count` records, from the slots of the first.
static void convert(const TableSource *own, int place, const float *slots, int64_t count, void *to) {
    const Field *field = &own->source.schema.fields[place];
    const int64_t width = shape_count(field->shape), stride = own->table.slots;
    const bool is_input = place < own->source.schema.inputs;
    float *floats = to;
    int32_t *numbers = to;
    slots += own->first_slots[place];
    for (int64_t row = 0; row < count; row++, slots += stride)
        if (is_input && field->dtype == DTYPE_F32)
            encoder_run(&own->encoder, slots, floats + row * width);
        else if (is_input)
            for (int64_t i = 0; i < width; i++)
                numbers[row * width + i] = isnan(slots[i]) ? -1 : file_token(&own->words, (int32_t)slots[i]);
        else if (field->dtype == DTYPE_I32)
            numbers[row] = isnan(*slots) ? -1 : (int32_t)*slots;
        else if (own->lists[place].labels.count)
            label_lists_expand(&own->lists[place], *slots, floats + row * width);
        else
            memcpy(floats + row * width, slots, (size_t)width * sizeof *slots);
}

static bool read_records(const Source *source, Range records, void *const *to) {
    enum { BUFFER_VALUES = 16 << 10 };
    const TableSource *own = (const TableSource *)source;
    const int64_t width = own->table.slots, at_once = max64(1, BUFFER_VALUES / width);
    Pool pool = {0};
    float buffer[BUFFER_VALUES], *block = width <= BUFFER_VALUES ? buffer : POOL_NEW(&pool, float, width);
    bool ok = block != NULL;
    for (int64_t first = records.begin; ok && first < records.end; first += at_once) {
        const Range some = {first, min64(first + at_once, records.end)};
        void *moved[MOST_FIELDS] = {0};
        fields_advance(&source->schema, to, first - records.begin, moved);
        ok = prepared_table_read(&own->table, some, block);
        for (int place = 0; ok && place < schema_count(&source->schema); place++)
            if (moved[place])
                convert(own, place, block, some.end - some.begin, moved[place]);
    }
    pool_free(&pool);
    return ok;
}

static bool read_tag(const Source *source, int64_t record, RowTag *tag) {
    const TableSource *own = (const TableSource *)source;
    return row_tags_read(&own->table.tags, own->table.rows, record, own->tag_block, tag);
}

static bool name_record(const Source *source, int64_t record, Pool *pool, SampleName *name) {
    RowTag tag;
    *name = (SampleName){0};
    if (read_tag(source, record, &tag))
        name->input = tag.id ? pool_text(pool, tag.id) : pool_format(pool, "%" PRId64, tag.number);
    return name->input != NULL;
}

static bool read_groups(const Source *source, Range records, uint32_t *groups) {
    RowTag tag;
    for (int64_t record = records.begin; record < records.end; record++) {
        if (!read_tag(source, record, &tag))
            return false;
        *groups++ = tag.group;
    }
    return true;
}

static void close_table(Source *source) {
    TableSource *own = (TableSource *)source;
    pool_free(&own->tag_block->pool);
    prepared_close(&own->table.cached);
}

static bool is_predicted(const TargetRequests *targets, const char *column) {
    for (const TargetRequest *target = targets->items; target < targets->items + targets->count; target++)
        for (int i = 0; i < target->names.count; i++)
            if (strcasecmp(target->names.names[i], column) == 0)
                return true;
    return false;
}

// `data.target` serves a model whose only output names none.
static bool name_targets_from_config(const SourceRequest *request, TargetRequests *targets) {
    const TableSettings *settings = request->place.options;
    const Node *section = request->section;
    TargetRequest *first = targets->items;
    bool splits = false;
    if (takes_sole_target(targets) && (settings->target.count || !first->names.count)) {
        first->names = settings->target;
        first->node = NULL;
    }
    if (!first->names.count)
        return node_refuse(section, "'target' is missing: the column to predict, by name or number");
    for (int i = 0; i < settings->target.count; i++)
        if (!is_predicted(targets, settings->target.names[i]))
            return node_refuse(node_get(section, "target"),
                               "'%.100s' is the target of no output; with several, each names its own",
                               settings->target.names[i]);
    for (int i = 0; i < targets->count; i++)
        splits |= lists_labels(settings, &targets->items[i]);
    return splits || !settings->label_separator ||
           node_refuse(node_get(section, "label_separator"),
                       "needs one target column and loss: binary_cross_entropy");
}

// The training table has the names as its header spells them, and each target's in turn.
static bool name_targets_from_training(const Names *columns, TargetRequests *targets) {
    int used = 0;
    for (TargetRequest *target = targets->items; target < targets->items + targets->count;
         used += target++->names.count)
        target->names = (Names){columns->names + min64(used, columns->count),
                                targets->count == 1 ? columns->count : target->names.count};
    return used == columns->count ||
           refuse("the outputs have %d target columns, but the model was trained on %d", used,
                  columns->count);
}

static int find_role(const Columns *columns, ColumnRole role) {
    for (int i = 0; i < columns->count; i++)
        if (columns->columns[i].role == role)
            return i;
    return -1;
}

static int count_features(const Columns *columns) {
    int count = 0;
    for (int i = 0; i < columns->count; i++)
        count += column_is_feature(columns->columns[i].role);
    return count;
}

// `columns` has its width only once it is fitted.
static void describe_inputs(TableSource *own) {
    Schema *schema = &own->source.schema;
    const int text = find_role(&own->table.columns, COLUMN_TEXT), longest = own->table.longest_text;
    if (text < 0 || count_features(&own->table.columns))
        schema->fields[schema->inputs++] = (Field){
            .name = TABLE_COLUMNS, .shape = DIMS(1, 1), .dtype = DTYPE_F32, .origin = own->source.name};
    if (text < 0)
        return;
    own->first_slots[schema->inputs] = own->table.slot_of[text];
    schema->fields[schema->inputs++] = (Field){.name = TABLE_TEXT,
                                               .shape = DIMS(1, longest),
                                               .dtype = DTYPE_I32,
                                               .longest = longest,
                                               .origin = own->source.name};
    own->words.words = own->table.columns.columns[text].categories;
    own->table.columns.columns[text].categories = (Names){0}; // the model has its vocabulary instead
}

// Those of the target column in this slot.
static Names words_in_slot(const PreparedTable *table, int slot) {
    for (int i = 0; i < table->columns.count; i++)
        if (table->columns.columns[i].role == COLUMN_TARGET && table->slot_of[i] == slot)
            return table->columns.columns[i].categories;
    return (Names){0};
}

static bool describe_targets(Pool *pool, const SourceRequest *request, const TargetRequests *targets,
                             TableSource *own) {
    const TableSettings *settings = request->place.options;
    const Names *columns = &own->table.columns.targets;
    Schema *schema = &own->source.schema;
    schema->has_weight = find_role(&own->table.columns, COLUMN_WEIGHT) >= 0;
    const int first_slot = own->table.slots - schema->has_weight - columns->count;
    for (int used = 0; schema->targets < targets->count;
         used += targets->items[schema->targets++].names.count) {
        const TargetRequest *target = &targets->items[schema->targets];
        const int place = schema->inputs + schema->targets;
        const Names words = words_in_slot(&own->table, first_slot + used);
        Names names = {columns->names + used, target->names.count};
        if (lists_labels(settings, target)) {
            const LabelColumn column = {.path = own->source.name,
                                        .separator = settings->label_separator,
                                        .cells = words,
                                        .fixed = request->classes[schema->targets],
                                        .owner = request->known ? "the training data" : "data.classes"};
            if (!label_lists_make(pool, &column, &own->lists[place]))
                return false;
            names = own->lists[place].labels;
        }
        own->first_slots[place] = first_slot + used;
        schema->fields[place] = target_field(target, names.count, own->source.name);
        schema->fields[place].codec.names = is_one_class(target, names.count) ? words : names;
    }
    schema->table.targets = *columns;
    if (!schema->has_weight)
        return true;
    own->first_slots[schema_weight(schema)] = own->table.slots - 1;
    schema->fields[schema_weight(schema)] =
        (Field){.name = "weight", .shape = DIMS(1), .dtype = DTYPE_F32, .origin = own->source.name};
    return true;
}

static bool has_features(const Schema *schema) {
    return schema->fields->dtype == DTYPE_F32;
}

static bool adopt_columns(Pool *pool, TableSource *own, const Columns *columns) {
    own->source.schema.fields->shape = (Shape)DIMS(1, (int)columns_features(columns));
    return encoder_make(pool, columns, &own->table, own->source.name, &own->encoder);
}

static bool adopt_model(Pool *pool, TableSource *own, const Schema *known) {
    const int text = schema_tokens(known);
    return (!has_features(&own->source.schema) || adopt_columns(pool, own, &known->table)) &&
           (text < 0 || vocabulary_adopt(pool, &own->words, &known->fields[text].codec));
}

Source *table_source_open(Pool *pool, const DataType *type, const SourceRequest *request) {
    (void)type;
    TargetRequests targets = *request->targets;
    TableSettings settings = *(const TableSettings *)request->place.options;
    const Schema *known = settings.file ? NULL : request->known; // a model of photos keeps no columns
    const TableRequest table = {
        .origin = {.name = request->place.path, .encoding = encoding_at(&request->place, settings.encoding)},
        .settings = &settings,
        .known = known && !request->is_training ? &known->table : NULL,
        .former = request->former,
        .requests = &targets,
        .series = request->series,
        .group = request->group,
        .is_former = request->is_former,
        .keeps_columns = request->keeps_columns,
        .threads = request->threads};
    TableSource *own = POOL_NEW(pool, TableSource, 1);
    if (!own || !(own->tag_block = POOL_NEW(pool, TagBlock, 1)) ||
        !text_settings_bind(&settings.texts, request->known ? request->known : request->inherited) ||
        !(table.known ? name_targets_from_training(&table.known->targets, &targets)
                      : name_targets_from_config(request, &targets)))
        return NULL;
    bool ok = table_prepare(pool, &table, request->problems, &own->table);
    own->texts = settings.texts;
    own->rules = request->features;
    own->is_series = request->series != NULL;
    own->source = (Source){.name = request->place.path,
                           .timeline = own->table.timeline,
                           .count = own->table.rows,
                           .read = read_records,
                           .close = close_table,
                           .name_record = name_record,
                           .read_groups = request->group ? read_groups : NULL,
                           .digest = own->table.cached.digest,
                           .state = own->table.cached.state,
                           .prepared_bytes = own->table.cached.file.bytes};
    if (ok && check_has_samples(&own->source, request->problems)) {
        describe_inputs(own);
        if (describe_targets(pool, request, &targets, own) && (!known || adopt_model(pool, own, known)))
            return &own->source;
    }
    close_table(&own->source);
    return NULL;
}

bool table_source_files(Pool *pool, const Source *source, Names *files) {
    enum { AT_ONCE = 256 };
    const PreparedTable *table = &((const TableSource *)source)->table;
    const int column = find_role(&table->columns, COLUMN_CATEGORY);
    float *block = POOL_NEW(pool, float, (int64_t)AT_ONCE * table->slots);
    *files = (Names){POOL_NEW(pool, const char *, table->rows), (int)table->rows};
    if (!block || !files->names)
        return false;
    for (int64_t row = 0; row < table->rows; row++) {
        if (row % AT_ONCE == 0 &&
            !prepared_table_read(table, (Range){row, min64(row + AT_ONCE, table->rows)}, block))
            return false;
        const float word = block[row % AT_ONCE * table->slots + table->slot_of[column]];
        files->names[row] = isnan(word) ? "" : table->columns.columns[column].categories.names[(int)word];
    }
    return true;
}

// The records as they are stored, for fitting.
typedef struct {
    Source source;
    const PreparedTable *table;
} SlotSource;

static bool read_stored(const Source *source, Range records, void *const *to) {
    return prepared_table_read(((const SlotSource *)source)->table, records, to[0]);
}

static void note_oddities(const TableSource *own) {
    const Source *source = &own->source;
    const Column *first = own->table.columns.columns;
    if (own->table.columns.has_header && first->role == COLUMN_ID && strcmp(first->name, "1") == 0)
        note("%s: the first column has no name, so it is taken for row numbers and left out", source->name);
    for (int i = 0; i < source->schema.targets; i++) {
        const Field *target = schema_target(&source->schema, i);
        const int classes = target->dtype == DTYPE_I32 ? target->codec.names.count : 0;
        if (classes > 20 && classes > source->count / 4)
            note("%s: the target has %s classes in %s rows; to predict numbers, set loss: mse", source->name,
                 format_count(classes).text, format_count(source->count).text);
    }
}

// The table's own columns, with the inherited inputs in the places of its own.
static bool inherit_columns(Pool *pool, const Columns *own, const Columns *inherited, Columns *merged) {
    const Column *next = inherited->columns;
    *merged = *own;
    merged->columns = pool_copy(pool, own->columns, (size_t)own->count * sizeof(Column));
    for (int i = 0; merged->columns && i < own->count; i++) {
        while (column_is_feature(own->columns[i].role) && !column_is_feature(next->role))
            next++;
        if (column_is_feature(own->columns[i].role)) {
            merged->columns[i] = *next++;
            merged->columns[i].missing = own->columns[i].missing;
        }
    }
    return merged->columns != NULL;
}

// Weights that were trained on the same columns keep their order, fills and categories.
static bool fit_features(Pool *pool, TableSource *own, const Split *train, const Schema *inherited,
                         Schema *fitted) {
    note_oddities(own);
    const bool as_many = count_features(&inherited->table) &&
                         count_features(&inherited->table) == count_features(&own->table.columns) &&
                         (own->rules.are_embedded || !columns_are_numbered(&inherited->table));
    if (as_many && adopt_columns(pool, own, &inherited->table)) {
        fitted->fields->shape = own->source.schema.fields->shape;
        fitted->fields->codec.scale = inherited->fields->codec.scale;
        return inherit_columns(pool, &own->table.columns, &inherited->table, &fitted->table);
    }
    if (as_many && error_last()->kind == ERROR_SYSTEM)
        return false;
    if (inherited->table.count)
        note("the weights were trained on other columns than %s has, so their first layer starts out wrong; "
             "weights.skip can leave it out",
             own->source.name);
    if (!own->is_series && !note_suspects(&own->table, own->source.name))
        return false;
    SlotSource stored = {own->source, &own->table};
    stored.source.schema.fields->shape = (Shape)DIMS(1, own->table.slots);
    stored.source.read = read_stored;
    return features_fit(pool, &own->table, &(Split){&stored.source, train->count, train->members}, own->rules,
                        fitted) &&
           adopt_columns(pool, own, &fitted->table);
}

bool table_source_fit(Pool *pool, Source *source, const Split *train, const Schema *inherited,
                      Schema *fitted) {
    TableSource *own = (TableSource *)source;
    const int text = schema_tokens(fitted);
    fitted->table = own->table.columns;
    if (has_features(fitted) && !fit_features(pool, own, train, inherited, fitted))
        return false;
    if (text < 0)
        return true;
    fitted->fields[text].shape = (Shape)DIMS(1, own->texts.context);
    return vocabulary_fit(pool, &own->words, train, &own->texts, inherited, &fitted->fields[text].codec);
}
