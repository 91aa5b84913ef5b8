#include "datasets/dataset/data.h"

#include <string.h>

#include "core/base/notice.h"
#include "datasets/dataset/augment_settings.h"
#include "datasets/dataset/classes.h"
#include "datasets/dataset/fitting.h"
#include "datasets/dataset/overlap.h"
#include "datasets/dataset/split.h"
#include "datasets/dataset/survey.h"
#include "datasets/photos/photo_source.h"
#include "datasets/published/published.h"
#include "datasets/text/vocabulary.h"

const char *const split_names[SPLIT_COUNT + 1] = {"train", "val", "test"};

static Fitting fitting_of(Data *data) {
    return (Fitting){.pool = data->pool,
                     .settings = data->settings,
                     .targets = data->targets,
                     .inherited = &data->inherited,
                     .schema = &data->dataset.schema,
                     .shares_weights = data->shares_weights};
}

static bool check_boxes(const DataType *type, const TargetRequest *target) {
    if ((target->kind == TARGET_BOXES) == (type->places == PER_BOX))
        return true;
    return type->places == PER_BOX
               ? node_refuse(target->node, "cannot learn boxes; use loss: detection, after a detection_head")
               : node_refuse(target->node, "finds boxes, which %s data lacks; use data.type: detection",
                             type->word);
}

// For the types of data that have just one target, which is a class. A known set's can be read as a number.
static bool check_sole_target(const Data *data) {
    const DataType *type = data->settings->type;
    const TargetRequests *targets = data->targets;
    for (int i = 0; i < targets->count; i++)
        if (!check_boxes(type, &targets->items[i]))
            return false;
    for (const TargetRequest *target = targets->items;
         !type->names_targets && target < targets->items + targets->count; target++) {
        if (!takes_sole_target(targets) &&
            (target->names.count > 1 || strcmp(target->names.names[0], SOLE_TARGET) != 0))
            return node_refuse(target->node,
                               "has no target: %s data has only one, so write target: " SOLE_TARGET,
                               type->word);
        if (target->kind == TARGET_LABELS || (target->kind == TARGET_NUMBERS && !type->published))
            return node_refuse(target->node, "predicts %s, but this data has classes; use cross_entropy",
                               target->kind == TARGET_LABELS ? "several labels" : "numbers");
    }
    return type->names_targets || targets->count == 1 ||
           node_refuse(
               targets->items[1].node,
               "the outputs read the labels of %s data in different ways; give them the same kind of loss",
               type->word);
}

static bool check_rows(const DataSettings *settings, const Source *source) {
    const Node *window = node_get(settings->node, "window");
    if (source->schema.inputs > 1)
        return node_refuse(window, "needs one array of rows, but the data has %d inputs",
                           source->schema.inputs);
    return source->schema.fields->shape.rank == 2 ||
           node_refuse(window, "needs rows of numbers, but %s has samples of %s", source->name,
                       format_sample(source->schema.fields->shape).text);
}

static bool open_source(Data *data, SplitName name, DataPlace place, const Schema *known, bool shapes_only,
                        Split *whole) {
    const DataSettings *settings = data->settings;
    const bool is_training = name == SPLIT_TRAIN, is_series = settings->series.window > 0;
    const Fitting fitting = fitting_of(data);
    const Columns *earlier = known ? &known->table : &data->inherited.schema.table;
    data->problems[name] =
        (Problems){.pool = data->pool,
                   .skips = data->inspects || (is_training && settings->on_error == ON_ERROR_SKIP),
                   .advice = is_training ? ". To leave such samples out, set data.on_error=skip" : NULL};
    SourceRequest request = {.place = place,
                             .section = settings->node,
                             .targets = data->targets,
                             .shapes_only = shapes_only,
                             .is_training = is_training,
                             .keeps_whole = is_training && augmentation_crops(&settings->augment),
                             .series = is_series ? &settings->series : NULL,
                             .group = is_training && !is_series ? settings->group : NULL,
                             .former = earlier->is_former ? earlier : NULL,
                             .is_former = earlier->is_former && (known || data->inherited.resumes),
                             .keeps_columns = data->keeps_columns,
                             .features = {.are_embedded = data->embeds_columns,
                                          .is_robust = settings->normalize.kind == NORMALIZE_ROBUST},
                             .known = known,
                             .resumed = data->inherited.resumes ? &data->inherited.schema : NULL,
                             .inherited = &data->inherited.schema,
                             .problems = &data->problems[name],
                             .threads = data->threads};
    for (int target = 0; known && target < known->targets; target++)
        request.classes[target] = field_classes(schema_target(known, target));
    if (!check_sole_target(data) || (!known && !fitting_declared_classes(&fitting, request.classes)))
        return false;
    Source *source =
        is_training && settings->follow.keep
            ? follow_open(data->pool, settings->type, &request, settings->follow, &data->follow,
                          &data->dataset.inflow)
            : bundle_open(data->pool, &settings->source, settings->type, &request, !data->inspects);
    data->sources[name] = source;
    data->dataset.has_streams = source && source->is_streamed;
    if (!source || (is_series && !check_rows(settings, source)) || !split_whole(data->pool, source, whole))
        return false;
    source->find_whole = request.keeps_whole ? settings->type->find_whole : NULL;
    series_drop_unusable(whole);
    data->problems[name].skips |= is_series; // an array's NaN is a missing reading
    return true;
}

// Without a `fingerprint` the split's values are not read.
static bool join_split(Data *data, SplitName name, Hash *fingerprint, Split *split) {
    const Schema *schema = &data->dataset.schema;
    if (!check_source_fits(schema, split->source))
        return false;
    for (int target = 0; target < schema->targets; target++)
        if (!classes_map(data->pool, split, target, &schema_target(schema, target)->codec.names,
                         data->settings->classes ? "data.classes" : "the training data"))
            return false;
    if (fingerprint && !split->source->is_replay &&
        !survey(split, data->targets, &data->problems[name], fingerprint))
        return false;
    if (!data->inspects)
        problems_note(&data->problems[name], split->source->name, split->count);
    return true;
}

// A split with files of its own.
static bool open_separate(Data *data, SplitName name, DataPlace place, Hash *fingerprint, Split *split) {
    return open_source(data, name, place, &data->dataset.schema, !fingerprint, split) &&
           join_split(data, name, fingerprint, split);
}

// The training files, and the validation split that comes out of them.
static bool open_training_source(Data *data, const Schema *known, Hash *fingerprint) {
    const DataType *type = data->settings->type;
    const Fitting fitting = fitting_of(data);
    Dataset *dataset = &data->dataset;
    if (!open_source(data, SPLIT_TRAIN, data->settings->train, known, !fingerprint, &dataset->train))
        return false;
    if (!known && !fitting_describe(&fitting, dataset->train.source))
        return false;
    if (!join_split(data, SPLIT_TRAIN, fingerprint, &dataset->train) ||
        !hold_out(data->pool, data->settings, data->hold_out, &dataset->train, &dataset->val))
        return false;
    data->fitted = dataset->train;
    if (data->hold_out.folds && !split_union(data->pool, &dataset->train, &dataset->val, &data->fitted))
        return false;
    return known || !type->fit || dataset->train.source->published_classes ||
           type->fit(data->pool, data->sources[SPLIT_TRAIN], &data->fitted, &data->inherited.schema,
                     &dataset->schema);
}

// Arrays keep torchvision's crops, which are about square whatever the image is.
static void set_augmentation(Data *data) {
    data->dataset.augmentation = data->settings->augment;
    data->dataset.augmentation.crops_like_size = data->settings->type->reads_photos;
}

// Until the splits are made and fitted, a series is its rows.
static bool make_windows(Data *data) {
    const SeriesSettings *series = &data->settings->series;
    Dataset *dataset = &data->dataset;
    if (!series->window)
        return true;
    if (!series_schema_of_windows(data->pool, series, &dataset->schema))
        return false;
    for (Split **split = (Split *[]){&dataset->train, &dataset->val, &dataset->test, NULL}; *split; split++)
        if ((*split)->count && !series_of_split(data->pool, series, *split))
            return false;
    return true;
}

// Where nothing is held out, new text is taken to have as many unseen words as the training text has words
// that come only once (Good and Turing).
static bool measure_unknown(Data *data, const Split *held_out, const char *whose) {
    enum { ENOUGH_TO_JUDGE = 20 };
    const int input = schema_tokens(&data->dataset.schema);
    TokenCount count = {0};
    if (input < 0 || (data->sources[SPLIT_TRAIN] && data->sources[SPLIT_TRAIN]->published_classes))
        return true;
    Codec *codec = &data->dataset.schema.fields[input].codec;
    if (!count_unknown(held_out->count ? held_out : &data->dataset.train, codec->unknown, &count))
        return false;
    if (codec->files.definition && data->dataset.train.count) { // a fitted vocabulary has counted its own
        TokenCount trained = held_out->count ? (TokenCount){0} : count;
        if (held_out->count && !count_unknown(&data->dataset.train, codec->unknown, &trained))
            return false;
        codec->unknown_share = unknown_share(trained);
    }
    codec->val_unknown_share = held_out->count ? unknown_share(count) : 0;
    if (count.all >= ENOUGH_TO_JUDGE)
        note_unknown(held_out->count ? whose : "a new text's",
                     held_out->count ? codec->val_unknown_share : codec->unknown_share + codec->rare_share,
                     codec->tokens);
    return true;
}

static bool open_all(Data *data, Hash *fingerprint) {
    const DataSettings *settings = data->settings;
    const Fitting fitting = fitting_of(data);
    Dataset *dataset = &data->dataset;
    Hash unused;
    hash_start(&unused);
    set_augmentation(data);
    series_schema_of_rows(&data->settings->series, &data->inherited.schema);
    dataset->shuffle = settings->shuffle;
    dataset->drop_last = settings->drop_last;
    if (!open_training_source(data, NULL, fingerprint) ||
        !augment_check(&settings->augment, node_get(settings->node, "augment"),
                       &dataset->train.source->schema, data->targets))
        return false;
    if (val_is_separate(settings) &&
        !open_separate(data, SPLIT_VAL, settings->val.place, fingerprint, &dataset->val))
        return false;
    // Test data is not trained on, but a wrong path is better found now than after the run.
    if (settings->has_test && (settings->test_node || data->inspects) &&
        !open_separate(data, SPLIT_TEST, settings->test, data->inspects ? &unused : NULL, &dataset->test))
        return false;
    if (fingerprint && (!check_has_targets(&dataset->train, data->targets, true) ||
                        (dataset->val.count && !check_has_targets(&dataset->val, data->targets, false))))
        return false;
    if (fingerprint && val_is_separate(settings) && !settings->type->published && !dataset->inflow &&
        !note_overlap(&dataset->train, &dataset->val))
        return false;
    return measure_unknown(data, &dataset->val, "the validation") &&
           fitting_measure(&fitting, fingerprint ? &data->fitted : NULL);
}

bool data_open_for_training(Data *data) {
    Hash fingerprint;
    hash_start(&fingerprint);
    if (!open_all(data, &fingerprint))
        return false;
    data->dataset.fingerprint = hash_value(&fingerprint);
    data->dataset.train.is_cropped = augmentation_crops(&data->dataset.augmentation);
    return make_windows(data);
}

bool data_open_shapes(Data *data) {
    return open_all(data, NULL) && make_windows(data);
}

// A text is small enough to fetch first.
bool data_outline(const Data *data, Schema *schema) {
    const DataSettings *settings = data->settings;
    const Published *set = settings->type->published;
    const Fitting fitting = {data->pool, settings, data->targets, &(Inheritance){0}, schema};
    *schema = (Schema){0};
    if (!check_sole_target(data))
        return false;
    const SetOutline outline = set ? published_outline(set, data->targets->items, false)
                                   : bundle_outline(&settings->source, settings->type);
    if (!outline.count || (set && settings->train.path) || settings->type->places == PER_TOKEN)
        return true;
    const Source *source = published_stand_in(data->pool, settings->type->word, &outline);
    return source && fitting_describe(&fitting, source) && fitting_measure(&fitting, NULL);
}

static bool check_tokenizer(Node *node, Tokenizer trained) {
    Tokenizer given;
    return read_tokenizer(NULL, node, &given) &&
           (tokenizers_equal(given, trained) ||
            node_refuse(node, "this model was trained on tokens: %s", format_tokenizer(trained).text));
}

// The photos' size is the model's, unless an argument gives another.
static Shape size_for_answers(const DataSettings *settings, Shape trained) {
    const Node *size = node_get(settings->node, "size");
    return size->document->is_argument && !size->is_default ? photo_shape(settings->train.options) : trained;
}

bool data_adopt(Data *data, const Schema *known) {
    const DataSettings *settings = data->settings;
    const DataType *type = settings->type;
    const int tokens = schema_tokens(known);
    const Shape shape = known->fields->shape;
    Schema *schema = &data->dataset.schema;
    if (type->takes_tokens != (tokens >= 0) || (type->places == PER_TOKEN) != schema_predicts_next(known) ||
        (type->fit && type->places != PER_TOKEN) != (known->table.count > 0) ||
        (type->places == PER_PIXEL && (shape.rank != 4 || schema_target(known, 0)->dtype != DTYPE_I32)) ||
        (type->places == PER_BOX) != (field_has_boxes(schema_target(known, 0)) && shape.rank == 4))
        return node_refuse(node_get(settings->node, "type"),
                           "this model was trained on another kind of data");
    if (settings->series.window &&
        (known->inputs > 1 || shape.rank != 3 || shape.dims[1] != settings->series.window))
        return node_refuse(node_get(settings->node, "window"), "this model takes samples of %s",
                           format_sample(shape).text);
    if (tokens >= 0 &&
        !check_tokenizer(node_get(settings->node, "tokens"), known->fields[tokens].codec.tokens))
        return false;
    *schema = *known;
    if (type->places == PER_PIXEL)
        schema->fields[schema->inputs].shape = (Shape)DIMS(1, shape.dims[1], shape.dims[2]);
    if (type->reads_photos && shape.rank == 4)
        schema_resize_image(schema, size_for_answers(settings, shape));
    data->keeps_columns = known->inputs > 1;
    set_augmentation(data);
    return true;
}

static bool open_split(Data *data, SplitName name, Hash *fingerprint) {
    const DataSettings *settings = data->settings;
    Dataset *dataset = &data->dataset;
    if (name == SPLIT_TEST)
        return settings->has_test
                   ? open_separate(data, name, settings->test, fingerprint, &dataset->test)
                   : refuse("there is no test data; give some, or use --split val or --split train");
    if (name == SPLIT_VAL && settings->val.kind == VAL_NONE && !data->hold_out.folds)
        return refuse("the run held out no validation data; give some data, or use --split train");
    if (name == SPLIT_VAL && val_is_separate(settings))
        return open_separate(data, name, settings->val.place, fingerprint, &dataset->val);
    if (!open_training_source(data, &dataset->schema, fingerprint))
        return false;
    dataset->fingerprint =
        val_is_separate(settings) ? 0 : hash_value(fingerprint); // only a whole one can be compared
    return true;
}

const Split *data_open_split(Data *data, SplitName name) {
    const Split *splits[SPLIT_COUNT] = {&data->dataset.train, &data->dataset.val, &data->dataset.test};
    Hash fingerprint;
    hash_start(&fingerprint);
    series_schema_of_rows(&data->settings->series, &data->dataset.schema);
    return open_split(data, name, &fingerprint) && measure_unknown(data, splits[name], "these") &&
                   make_windows(data)
               ? splits[name]
               : NULL;
}

const Split *data_fold(Data *data, int fold) {
    HoldOut how = data->hold_out;
    Split rest = data->fitted, *held_out = POOL_NEW(data->pool, Split, 1);
    how.fold = fold;
    return held_out && hold_out(data->pool, data->settings, how, &rest, held_out) ? held_out : NULL;
}

bool data_matches(const Data *data, uint64_t fingerprint, bool *matches) {
    *matches = fingerprint == data->dataset.fingerprint;
    if (*matches || !data->sources[SPLIT_TRAIN]->former_digest)
        return true;
    Hash former;
    hash_start(&former);
    for (SplitName name = SPLIT_TRAIN; name <= SPLIT_VAL && data->sources[name]; name++) {
        Source source = *data->sources[name];
        if (!source.former_digest(data->sources[name], &source.digest) ||
            !survey(&(Split){.source = &source, .count = source.count}, data->targets, NULL, &former))
            return false;
    }
    *matches = fingerprint == hash_value(&former);
    if (*matches)
        note("the run began with another JPEG decoder, or with alpha dropped, so its figures will differ");
    return true;
}

void data_close(Data *data) {
    for (int i = 0; i < SPLIT_COUNT; i++)
        if (data->sources[i])
            data->sources[i]->close(data->sources[i]);
    *data = (Data){0};
}
