#include "datasets/tables/features.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <time.h>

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

// Where each column's inputs start. Numbered categories come last.
static int *lay_out_inputs(Pool *pool, const Columns *model) {
    int *firsts = POOL_NEW(pool, int, model->count), next = 0;
    for (int numbered = 0; firsts && numbered < 2; numbered++)
        for (int i = 0; i < model->count; i++)
            if (model->columns[i].is_numbered == numbered) {
                firsts[i] = next;
                next += column_features(&model->columns[i]);
            }
    return firsts;
}

bool encoder_make(Pool *pool, const Columns *model, const PreparedTable *table, const char *path,
                  Encoder *encoder) {
    NameIndex names = {pool};
    *encoder = (Encoder){POOL_NEW(pool, Feature, model->count), .is_plain = true,
                         POOL_NEW(pool, float, model->count)};
    const int *first_inputs = lay_out_inputs(pool, model);
    bool ok = encoder->features && encoder->fills && first_inputs;
    int slots = 0, numbers = 0;
    for (int i = 0; ok && table && i < table->columns.count; i++)
        ok = name_index_add(&names, table->columns.columns[i].name);
    for (const Column *column = model->columns; ok && column < model->columns + model->count; column++) {
        if (!column_is_feature(column->role))
            continue;
        Feature *feature = &encoder->features[encoder->count];
        *feature = (Feature){column, slots, .first_input = first_inputs[column - model->columns],
                             .first_number = numbers};
        numbers += column->is_numbered ? column->categories.count : 0;
        slots += column->role == COLUMN_DATE ? DATE_FEATURES : 1;
        ok = table ? match_column(pool, table, &names, path, feature)
                   : column->role != COLUMN_CATEGORY || match_words(pool, feature, NULL, path);
        encoder->is_plain &=
            column->role == COLUMN_NUMBER && !column->marks_missing && feature->slot == encoder->count;
        encoder->fills[encoder->count++] = column->fill;
    }
    return ok;
}

static void encode_category(const Feature *feature, float value, float *inputs) {
    const int place = isnan(value)      ? feature->missing_place
                      : feature->places ? feature->places[(int)value]
                                        : (int)value;
    if (feature->column->is_numbered) {
        *inputs = place < 0 ? -1 : (float)(feature->first_number + place);
        return;
    }
    memset(inputs, 0, (size_t)feature->column->categories.count * sizeof *inputs);
    if (place >= 0)
        inputs[place] = 1;
}

static void encode_number(const Column *column, const float *slots, float *inputs) {
    const int count = column->role == COLUMN_DATE ? DATE_FEATURES : 1;
    for (int i = 0; i < count; i++)
        inputs[i] = !isnan(*slots) ? slots[i] : i ? 0 : column->fill;
    if (column->marks_missing)
        inputs[count] = isnan(*slots) ? 1 : 0;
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
    for (const Feature *feature = encoder->features; feature < encoder->features + encoder->count; feature++)
        if (feature->column->role == COLUMN_CATEGORY)
            encode_category(feature, record[feature->slot], inputs + feature->first_input);
        else
            encode_number(feature->column, record + feature->slot, inputs + feature->first_input);
}

static int category_in(const Feature *feature, const float *own) {
    if (feature->column->is_numbered)
        return *own < 0 ? -1 : (int)*own - feature->first_number;
    int place = feature->column->categories.count - 1;
    while (place >= 0 && own[place] == 0)
        place--;
    return place;
}

void feature_print(const Feature *feature, const float *inputs, FILE *out) {
    const double seconds_to_2000 = 946684800, day_seconds = 86400;
    const Column *column = feature->column;
    const float *own = inputs + feature->first_input;
    struct tm date;
    if (column->role == COLUMN_CATEGORY) {
        const int place = category_in(feature, own);
        fputs(place < 0                          ? "(rare)"
              : *column->categories.names[place] ? column->categories.names[place]
                                                 : "-",
              out);
    } else if (column->marks_missing && own[column_features(column) - 1] > 0) {
        fputc('-', out);
    } else if (column->role == COLUMN_DATE &&
               gmtime_r(&(time_t){(time_t)(seconds_to_2000 + *own * day_seconds)}, &date)) {
        fprintf(out, "%d-%02d-%02d", 1900 + date.tm_year, 1 + date.tm_mon, date.tm_mday);
    } else {
        fprintf(out, "%.7g", *own);
    }
}

// For each category column in turn, a byte for each word and one for missing: how often training has it, up
// to 255.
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
             record++, value += table->slots) {
            uint8_t *count = &used[isnan(*value) ? column->categories.count : (int)*value];
            *count += split_has(usage->records, record) && *count < UINT8_MAX;
        }
        used += column->categories.count + 1;
    }
    return true;
}

static bool find_used(const void *context, void *result) {
    Usage usage = *(const Usage *)context;
    usage.used = result;
    return scan_source(usage.records->source, only_field(0), mark_used, &usage);
}

// Categories keep the order in which the file first has them, which no change of spelling disturbs. The
// vector of a rare one would only learn its few rows by heart. Left out, those rows show what to do with a
// category that is new.
static bool keep_used(Pool *pool, Column *column, const uint8_t *used) {
    enum { FEWEST_FOR_A_VECTOR = 3 };
    Names kept = {POOL_NEW(pool, const char *, column->categories.count + 1)};
    for (int word = 0; kept.names && word <= column->categories.count; word++)
        if (used[word] >= (column->is_numbered ? FEWEST_FOR_A_VECTOR : 1))
            kept.names[kept.count++] = word < column->categories.count ? column->categories.names[word] : "";
    return kept.names && names_distinct(pool, &kept, &column->categories);
}

static bool fit_columns(Pool *pool, const PreparedTable *table, const Split *records, FeatureRules rules,
                        Columns *columns) {
    int64_t flags = 0, numbered = 0;
    for (const Column *column = columns->columns; column < columns->columns + columns->count; column++)
        flags += column->role == COLUMN_CATEGORY ? column->categories.count + 1 : 0;
    uint8_t *used = POOL_NEW(pool, uint8_t, flags);
    if (!used || (flags && !cache_recall(records, "categories 2", 0, find_used, &(Usage){table, records},
                                         used, flags)))
        return false;
    for (Column *column = columns->columns; column < columns->columns + columns->count; column++) {
        int words = column->categories.count;
        column->is_numbered = rules.are_embedded && column->role == COLUMN_CATEGORY;
        column->marks_missing = rules.are_embedded && column->missing > 0 && column->missing < table->rows &&
                                (column->role == COLUMN_NUMBER || column->role == COLUMN_DATE);
        if (column->role == COLUMN_CATEGORY && !keep_used(pool, column, used))
            return false;
        used += column->role == COLUMN_CATEGORY ? words + 1 : 0;
        numbered += column->is_numbered ? column->categories.count : 0;
    }
    return (columns_features(columns) <= INT32_MAX && numbered < 1 << FLT_MANT_DIG) ||
           refuse("%s has too many categories", records->source->name);
}

// Categories, the marks of missing numbers, and the sines and cosines of dates are left as they are.
bool features_fit(Pool *pool, const PreparedTable *table, const Split *records, FeatureRules rules,
                  Schema *fitted) {
    Columns *columns = &fitted->table;
    Normalisation slots, *inputs = &fitted->fields->codec.scale;
    *columns = table->columns;
    columns->columns = pool_copy(pool, columns->columns, (size_t)columns->count * sizeof(Column));
    if (!columns->columns || !fit_columns(pool, table, records, rules, columns) ||
        !statistics_of_field(pool, records, 0, &slots) ||
        (rules.is_robust && !statistics_make_robust(records, 0, &slots)))
        return false;
    const int *first_inputs = lay_out_inputs(pool, columns);
    if (!first_inputs || !normalisation_allocate(pool, (int)columns_features(columns), inputs))
        return false;
    fitted->fields->shape = (Shape)DIMS(1, inputs->count);
    for (int i = 0; i < columns->count; i++) {
        Column *column = &columns->columns[i];
        const Normalisation own = {1, inputs->mean + first_inputs[i], inputs->std + first_inputs[i]};
        if (column->role != COLUMN_NUMBER && column->role != COLUMN_DATE)
            continue;
        *own.mean = column->fill = slots.mean[table->slot_of[i]];
        *own.std = slots.std[table->slot_of[i]];
        if (column->role == COLUMN_NUMBER)
            note_lost_digits(records->source->name, &own, &column->name);
        if (column->role == COLUMN_NUMBER && column->missing == table->rows)
            note("%s: the column '%.100s' is empty", records->source->name, column->name);
    }
    return inputs->count > 0 ||
           refuse("%s has no column to learn from, beside its target", records->source->name);
}
