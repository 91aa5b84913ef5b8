// Photos whose targets are in a table, which is read as any other: a class, several labels, or numbers.
#include "datasets/photos/label_table.h"

#include <string.h>
#include <strings.h>

#include "core/base/notice.h"
#include "datasets/photos/photo_names.h"
#include "datasets/photos/photo_queries.h"
#include "datasets/tables/table_options.h"
#include "datasets/tables/table_source.h"

typedef struct {
    ImagesSettings images;
    const char *labels;
    TableSettings table;
} LabelSettings;

enum { TABLE_OFFSET = offsetof(LabelSettings, table) };

// clang-format off
#define LABELS_OPTION \
    {OPTION(LabelSettings, labels, read_path), NULL, "a table with a row for each photo", .required = true}
// clang-format on

static const Option options[] = {
    IMAGES_OPTIONS,
    LABELS_OPTION,
    {TABLE(file, read_text), NULL, "the column with the photos' names, with or without their endings",
     .required = true},
    TARGET_OPTIONS,
    CELL_OPTIONS,
    ENCODING_OPTION(LabelSettings, table.encoding),
    {0},
};

static const Option place_options[] = {
    LABELS_OPTION, DIALECT_OPTIONS, ENCODING_OPTION(LabelSettings, table.encoding), {0}};

typedef struct {
    PhotoSource photos;
    Source *table; // its fields lie in the same places
    int32_t *rows; // of each record
} LabelledSource;

static bool read_records(const Source *source, Range records, void *const *to) {
    const LabelledSource *own = (const LabelledSource *)source;
    for (int64_t record = records.begin; record < records.end; record++) {
        void *targets[MOST_FIELDS] = {0};
        fields_advance(&source->schema, to, record - records.begin, targets);
        targets[0] = NULL;
        if (!own->table->read(own->table, (Range){own->rows[record], own->rows[record] + 1}, targets))
            return false;
    }
    return photo_source_read(source, records, to[0]);
}

static bool read_groups(const Source *source, Range records, uint32_t *groups) {
    const LabelledSource *own = (const LabelledSource *)source;
    for (int64_t record = records.begin; record < records.end; record++)
        if (!own->table->read_groups(own->table, (Range){own->rows[record], own->rows[record] + 1}, groups++))
            return false;
    return true;
}

static void close_labelled(Source *source) {
    Source *table = ((LabelledSource *)source)->table;
    table->close(table);
    photo_source_close(source);
}

// rows[photo] = its row, or -1. A row without a photo of its own is a problem.
static bool find_rows(const Source *table, const SourceRequest *request, const FoundPhotos *photos,
                      int32_t *rows) {
    const char *folder = request->place.path;
    Pool scratch = {0};
    Names names;
    const int *matches =
        table_source_files(&scratch, table, &names) ? photos_match(&scratch, folder, photos, &names) : NULL;
    bool ok = matches != NULL;
    memset(rows, -1, (size_t)photos->count * sizeof *rows);
    for (int row = 0; ok && row < names.count; row++) {
        const int photo = matches[row];
        if (photo >= 0 && rows[photo] < 0) {
            rows[photo] = row;
            continue;
        }
        if (photo < 0)
            refuse_unmatched(table->name, names.names[row], folder, photo);
        else
            refuse(
                "%s has more than one row for %s; several labels go in one cell, with data.label_separator",
                table->name, photos->files[photo].path);
        ok = problems_add(request->problems);
    }
    pool_free(&scratch);
    return ok;
}

// Takes the photos that have no row out of `photos`.
static bool pair_with_rows(Pool *pool, LabelledSource *own, const SourceRequest *request,
                           FoundPhotos *photos) {
    const int found = photos->count;
    if (!(own->rows = POOL_NEW(pool, int32_t, found)) || !find_rows(own->table, request, photos, own->rows))
        return false;
    photos->count = 0;
    for (int photo = 0; photo < found; photo++)
        if (own->rows[photo] >= 0) {
            own->rows[photos->count] = own->rows[photo];
            photos->files[photos->count++] = photos->files[photo];
        }
    if (photos->count)
        note_unlisted(own->table->name, request->place.path, found - photos->count);
    return photos->count || check_has_samples(&own->photos.source, request->problems);
}

static bool make_records(Pool *pool, LabelledSource *own, const SourceRequest *request) {
    Source *source = &own->photos.source;
    PhotoOptions how = photo_options(request);
    FoundPhotos photos = {0};
    how.chosen_by = source->name;
    if (!photos_find(pool, request->place.path, &photos) || !pair_with_rows(pool, own, request, &photos))
        return false;
    if (!request->shapes_only &&
        !photos_prepare(pool, request->place.path, &photos, how, request->problems, &own->photos.prepared))
        return false;
    for (int photo = 0; photo < photos.count; photo++)
        if (photo_is_usable(&own->photos, photo)) {
            own->rows[source->count] = own->rows[photo];
            photo_source_add(&own->photos, photo);
        }
    photo_source_seal(
        &own->photos,
        digest_of_pair(own->table->digest, hash_of(own->rows, (size_t)source->count * sizeof *own->rows)));
    return check_has_samples(source, request->problems);
}

// A model's values are for the columns that it was trained on, in their order.
static bool check_same_columns(const Schema *known, const Source *source) {
    for (int i = 0; known && i < min64(known->targets, source->schema.targets); i++) {
        const Field *own = schema_target(&source->schema, i);
        const Names *trained = &schema_target(known, i)->codec.names, *names = &own->codec.names;
        for (int k = 0; own->dtype == DTYPE_F32 && k < min64(trained->count, names->count); k++)
            if (strcasecmp(trained->names[k], names->names[k]) != 0)
                return refuse("%s gives the target '%.100s' where the model predicts '%.100s'", source->name,
                              names->names[k], trained->names[k]);
    }
    return true;
}

static Source *open_labelled(Pool *pool, const DataType *type, const SourceRequest *request) {
    LabelSettings *settings = request->place.options;
    // Other photos are often numbered like the training photos, and would silently get their rows.
    if (!request->place.section && !node_get(request->section, "labels")->document->is_argument) {
        refuse("%s needs its own table; add data.labels=FILE", request->place.path);
        return NULL;
    }
    SourceRequest of_table = *request;
    of_table.place.path = settings->labels;
    of_table.place.options = &settings->table;
    LabelledSource *own = POOL_NEW(pool, LabelledSource, 1);
    if (!own || !(own->table = table_source_open(pool, type, &of_table)))
        return NULL;
    if (settings->images.label && request->is_training)
        note("the targets come from data.labels, not from the photos' names; data.label=none says so");
    Source *source = &own->photos.source;
    *source = (Source){.name = settings->labels,
                       .schema = own->table->schema,
                       .read = read_records,
                       .close = close_labelled,
                       .name_record = photo_source_name,
                       .read_groups = request->group ? read_groups : NULL};
    source->schema.fields[0] = photo_field(request);
    source->schema.table = (Columns){0};
    if (check_same_columns(request->known, source) && make_records(pool, own, request))
        return source;
    close_labelled(source);
    return NULL;
}

// The struct's tag keeps a variant out of the Makefile's list of types.
const struct DataType images_with_table = {
    .word = "images with labels",
    .help = "photos, with their targets in a table",
    .options = options,
    .options_size = sizeof(LabelSettings),
    .open = open_labelled,
    .place_options = place_options,
    .queries = &photo_queries,
    .names_targets = true,
    .has_columns = true,
    .reads_photos = true,
    .find_whole = photo_source_find_whole,
};
