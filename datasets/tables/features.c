#include "datasets/tables/features.h"

#include <math.h>
#include <string.h>

#include "core/base/notice.h"
#include "core/data/schema.h"
#include "datasets/common/scan.h"
#include "datasets/common/statistics.h"

static bool match_words(Pool *pool, Feature *feature, const Names *words, const char *path) {
    NameIndex categories = {pool};
    int *places = words ? POOL_NEW(pool, int, words->count) : NULL;
    if ((words && !places) || !name_index_add_all(&categories, &feature->column->categories))
        return false;
    for (int i = 0; words && i < words->count; i++)
        places[i] = name_index_match(&categories, words->names[i], path);
    feature->places = places;
    feature->missing_place = name_index_find(&categories, "");
    return true;
}

// A column with nothing in it passes for either kind.
static bool match_column(Pool *pool, const PreparedTable *table, const NameIndex *names, const char *path,
                         Feature *feature) {
    const Column *wanted = feature->column;
    int place = name_index_find(names, wanted->name);
    const Column *own = place < 0 ? NULL : &table->columns.columns[place];
    if (!own || (own->role != wanted->role &&
                 !(column_is_input(own->role) && own->missing == table->rows && wanted->role != COLUMN_DATE)))
        return refuse("%s has no %s column '%.100s', which the model takes", path, column_roles[wanted->role],
                      wanted->name);
    feature->slot = table->slot_of[place];
    return wanted->role != COLUMN_CATEGORY || match_words(pool, feature, &own->categories, path);
}

bool encoder_make(Pool *pool, const Columns *model, const PreparedTable *table, const char *path,
                  Encoder *encoder) {
    NameIndex names = {pool};
    *encoder = (Encoder){POOL_NEW(pool, Feature, model->count), .is_plain = true,
                         POOL_NEW(pool, float, model->count)};
    bool ok = encoder->features && encoder->fills;
    int slots = 0;
    for (int i = 0; ok && table && i < table->columns.count; i++)
        ok = name_index_add(&names, table->columns.columns[i].name);
    for (const Column *column = model->columns; ok && column < model->columns + model->count; column++) {
        if (!column_is_feature(column->role))
            continue;
        Feature *feature = &encoder->features[encoder->count];
        *feature = (Feature){column, slots};
        slots += column->role == COLUMN_DATE ? DATE_FEATURES : 1;
        ok = table ? match_column(pool, table, &names, path, feature)
                   : column->role != COLUMN_CATEGORY || match_words(pool, feature, NULL, path);
        encoder->is_plain &= column->role == COLUMN_NUMBER && feature->slot == encoder->count;
        encoder->fills[encoder->count++] = column->fill;
    }
    return ok;
}

void encoder_run(const Encoder *encoder, const float *restrict record, float *restrict inputs) {
    if (encoder->is_plain) {
        const float *fills = encoder->fills;
        for (int i = 0; i < encoder->count; i++) {
            float fill = fills[i];
            inputs[i] = isnan(record[i]) ? fill : record[i];
        }
        return;
    }
    for (const Feature *feature = encoder->features; feature < encoder->features + encoder->count;
         feature++) {
        float value = record[feature->slot];
        if (feature->column->role == COLUMN_NUMBER) {
            *inputs++ = isnan(value) ? feature->column->fill : value;
            continue;
        }
        if (feature->column->role == COLUMN_DATE) {
            for (int i = 0; i < DATE_FEATURES; i++)
                *inputs++ = !isnan(value) ? record[feature->slot + i] : i ? 0 : feature->column->fill;
            continue;
        }
        int place = isnan(value)      ? feature->missing_place
                    : feature->places ? feature->places[(int)value]
                                      : (int)value;
        memset(inputs, 0, (size_t)feature->column->categories.count * sizeof *inputs);
        if (place >= 0)
            inputs[place] = 1;
        inputs += feature->column->categories.count;
    }
}

// For each category column in turn, a byte for each word and one for missing: whether training has it.
typedef struct {
    const PreparedTable *table;
    const Split *records;
    uint8_t *used;
} Usage;

static bool mark_used(void *context, const Piece *piece) {
    const Usage *usage = context;
    const PreparedTable *table = usage->table;
    uint8_t *used = usage->used;
    for (int i = 0; i < table->columns.count; i++) {
        const Column *column = &table->columns.columns[i];
        if (column->role != COLUMN_CATEGORY)
            continue;
        const float *value = (const float *)piece->fields[0] + table->slot_of[i];
        for (int64_t record = piece->records.begin; record < piece->records.end;
             record++, value += table->slots)
            if (split_has(usage->records, record))
                used[isnan(*value) ? column->categories.count : (int)*value] = true;
        used += column->categories.count + 1;
    }
    return true;
}

static bool find_used(const void *context, void *result) {
    Usage usage = *(const Usage *)context;
    usage.used = result;
    return scan_source(usage.records->source, only_field(0), mark_used, &usage);
}

// Categories keep the order in which the file first has them, which no change of spelling disturbs.
static bool keep_used(Pool *pool, Column *column, const uint8_t *used) {
    Names kept = {POOL_NEW(pool, const char *, column->categories.count + 1)};
    for (int word = 0; kept.names && word <= column->categories.count; word++)
        if (used[word])
            kept.names[kept.count++] = word < column->categories.count ? column->categories.names[word] : "";
    return kept.names && names_distinct(pool, &kept, &column->categories);
}

static bool fit_columns(Pool *pool, const PreparedTable *table, const Split *records, Columns *columns) {
    int64_t flags = 0;
    for (const Column *column = columns->columns; column < columns->columns + columns->count; column++)
        flags += column->role == COLUMN_CATEGORY ? column->categories.count + 1 : 0;
    uint8_t *used = POOL_NEW(pool, uint8_t, flags);
    if (!used || (flags && !cache_recall(records, "categories 1", 0, find_used, &(Usage){table, records},
                                         used, flags)))
        return false;
    for (Column *column = columns->columns; column < columns->columns + columns->count; column++) {
        int words = column->categories.count;
        if (column->role == COLUMN_CATEGORY && !keep_used(pool, column, used))
            return false;
        used += column->role == COLUMN_CATEGORY ? words + 1 : 0;
    }
    return columns_features(columns) <= INT32_MAX ||
           refuse("%s has too many categories", records->source->name);
}

// The ones and zeros of categories, and the sines and cosines of dates, are left as they are.
bool features_fit(Pool *pool, const PreparedTable *table, const Split *records, Schema *fitted) {
    Columns *columns = &fitted->table;
    Normalisation slots, *inputs = &fitted->fields->codec.scale;
    *columns = table->columns;
    columns->columns = pool_copy(pool, columns->columns, (size_t)columns->count * sizeof(Column));
    if (!columns->columns || !fit_columns(pool, table, records, columns) ||
        !statistics_of_field(pool, records, 0, &slots) ||
        !normalisation_allocate(pool, (int)columns_features(columns), inputs))
        return false;
    fitted->fields->shape = (Shape)DIMS(1, inputs->count);
    for (int i = 0, feature = 0; i < columns->count; i++) {
        Column *column = &columns->columns[i];
        for (int k = 0; column->role == COLUMN_CATEGORY && k < column->categories.count; k++)
            inputs->std[feature++] = 1;
        if (column->role == COLUMN_DATE) {
            inputs->mean[feature] = column->fill = slots.mean[table->slot_of[i]];
            inputs->std[feature] = slots.std[table->slot_of[i]];
            feature += DATE_FEATURES;
        }
        if (column->role != COLUMN_NUMBER)
            continue;
        inputs->mean[feature] = column->fill = slots.mean[table->slot_of[i]];
        inputs->std[feature] = slots.std[table->slot_of[i]];
        note_lost_digits(records->source->name,
                         &(Normalisation){1, inputs->mean + feature, inputs->std + feature}, &column->name);
        feature++;
        if (column->missing == table->rows)
            note("%s: the column '%.100s' is empty", records->source->name, column->name);
    }
    return inputs->count > 0 ||
           refuse("%s has no column to learn from, beside its target", records->source->name);
}
