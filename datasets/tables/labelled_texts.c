// A table's column of texts, each with a target.
#include <math.h>

#include "datasets/tables/table_queries.h"
#include "datasets/tables/table_source.h"
#include "datasets/text/vocabulary.h"

static const Option options[] = {
    TABLE_OPTIONS,
    {TABLE(text, read_text), NULL, "the column of texts, which is then the only input", .required = true},
    TEXT_OPTIONS(TableSettings, texts),
    {0},
};

typedef struct {
    TableSource rows;
    FileWords file;
    TextSettings settings;
} TextsSource;

static void convert(const TableSource *rows, const float *slots, void *input) {
    const TextsSource *own = (const TextsSource *)rows;
    for (int i = 0; i < rows->table.longest_text; i++)
        ((int32_t *)input)[i] = isnan(slots[i]) ? -1 : file_token(&own->file, (int32_t)slots[i]);
}

static bool read_records(const Source *source, Range records, void *inputs, void *targets) {
    return table_source_read((const TableSource *)source, records, inputs, targets, convert);
}

static Source *open_texts(Pool *pool, const DataType *type, const SourceRequest *request) {
    (void)type;
    TextsSource *own = POOL_NEW(pool, TextsSource, 1);
    if (!own || !table_source_open(pool, request, &own->rows))
        return NULL;
    Source *source = &own->rows.source;
    const Columns *columns = &own->rows.table.columns;
    own->settings = ((const TableSettings *)request->place.options)->texts;
    source->format =
        (SampleFormat){DIMS(1, own->rows.table.longest_text), DTYPE_I32, .targets = source->format.targets,
                       .longest = own->rows.table.longest_text};
    source->read = read_records;
    for (Column *column = columns->columns; column < columns->columns + columns->count; column++)
        if (column->role == COLUMN_TEXT) {
            own->file.words = column->categories;
            column->categories = (Names){0}; // the model has its vocabulary instead
        }
    if (!request->known || vocabulary_adopt(pool, &own->file, &request->known->vocabulary))
        return source;
    source->close(source);
    return NULL;
}

static bool fit_texts(Pool *pool, Source *source, const Split *train, const Preprocessing *inherited,
                      Preprocessing *fitted) {
    TextsSource *own = (TextsSource *)source;
    fitted->shape = (Shape)DIMS(1, own->settings.context);
    fitted->table = own->rows.table.columns;
    return vocabulary_fit(pool, &own->file, train, &own->settings, inherited, fitted);
}

const struct DataType labelled_texts = {"csv with text",
                                        "a table's column of texts, to classify",
                                        options,
                                        sizeof(TableSettings),
                                        open_texts,
                                        .place_options = table_place_options,
                                        .asker = &table_text_asker,
                                        .fit = fit_texts,
                                        .takes_tokens = true};
