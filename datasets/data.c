#include "datasets/data.h"

#include <strings.h>

#include "core/base/notice.h"
#include "datasets/classes.h"
#include "datasets/holdout.h"
#include "datasets/split.h"
#include "datasets/statistics.h"
#include "datasets/survey.h"

const char *const split_names[SPLIT_COUNT + 1] = {"train", "val", "test"};

static bool check_fits(const Source *source, const Preprocessing *preprocessing) {
    if (source->format.longest ? source->format.longest > preprocessing->shape.dims[1]
                               : !shape_equal(source->format.shape, preprocessing->shape))
        return refuse("%s has samples of %s, but the training data has %s", source->name,
                      format_sample(source->format.shape).text, format_sample(preprocessing->shape).text);
    return source->format.targets == preprocessing->targets.count ||
           refuse("%s has %d values to predict for each sample, but the training data has %d", source->name,
                  source->format.targets, preprocessing->targets.count);
}

static bool open_source(Data *data, SplitName name, DataPlace place, const Preprocessing *known,
                        bool shapes_only, Split *whole) {
    const DataSettings *settings = data->settings;
    bool is_training = name == SPLIT_TRAIN;
    data->problems[name] = (Problems){
        data->pool,
        (data->inspects && !settings->series.window) || (is_training && settings->on_error == ON_ERROR_SKIP),
        is_training && !settings->series.window ? ". To leave such samples out, set data.on_error=skip"
                                                : NULL};
    SourceRequest request = {place,
                             data->regression,
                             shapes_only,
                             is_training,
                             is_training && settings->augment.crop.on,
                             data->regression && settings->series.window && settings->series.horizon > 0,
                             known,
                             &data->problems[name],
                             data->threads};
    data->sources[name] =
        bundle_open(data->pool, &settings->source, settings->type, &request, !data->inspects);
    if (data->sources[name] && settings->series.window && data->sources[name]->format.shape.rank != 2)
        return node_refuse(node_get(settings->node, "window"),
                           "needs rows of numbers, but %s has samples of %s", data->sources[name]->name,
                           format_sample(data->sources[name]->format.shape).text);
    data->dataset.has_streams = data->sources[name] && data->sources[name]->is_streamed;
    return data->sources[name] && split_whole(data->pool, data->sources[name], whole);
}

// Without a `fingerprint` the split's values are not read.
static bool adopt(Data *data, SplitName name, Hash *fingerprint, Split *split) {
    const Preprocessing *preprocessing = &data->dataset.preprocessing;
    if (!check_fits(split->source, preprocessing) ||
        !classes_map(data->pool, split, &preprocessing->classes) ||
        (fingerprint && !survey(split, &data->problems[name], fingerprint)))
        return false;
    if (!data->inspects)
        problems_note(&data->problems[name], split->source->name, split->count);
    return true;
}

// A split with files of its own.
static bool open_separate(Data *data, SplitName name, DataPlace place, Hash *fingerprint, Split *split) {
    return open_source(data, name, place, &data->dataset.preprocessing, !fingerprint, split) &&
           adopt(data, name, fingerprint, split);
}

static bool describe_source(Data *data, const Source *source) {
    Preprocessing *preprocessing = &data->dataset.preprocessing;
    *preprocessing = (Preprocessing){source->format.shape, .targets.count = source->format.targets,
                                     .from_bytes = source->format.dtype == DTYPE_U8, source->format.planar};
    preprocessing->predicts_tokens = data->settings->type->task == TASK_TOKENS;
    if (preprocessing->predicts_tokens) // only a stand-in has any yet
        preprocessing->classes = preprocessing->vocabulary = source->classes;
    return data->regression || preprocessing->predicts_tokens ||
           classes_of_model(data->pool, source, &data->inherited.preprocessing.classes,
                            &preprocessing->classes);
}

// The training files, and the validation split that comes out of them.
static bool open_training_source(Data *data, const Preprocessing *known, Hash *fingerprint) {
    const DataType *type = data->settings->type;
    Dataset *dataset = &data->dataset;
    return open_source(data, SPLIT_TRAIN, data->settings->train, known, !fingerprint, &dataset->train) &&
           (known || describe_source(data, dataset->train.source)) &&
           adopt(data, SPLIT_TRAIN, fingerprint, &dataset->train) &&
           hold_out(data->pool, data->settings, data->seed, &dataset->train, &dataset->val) &&
           (known || !type->fit || dataset->train.source->published_classes ||
            type->fit(data->pool, data->sources[SPLIT_TRAIN], &dataset->train, &data->inherited.preprocessing,
                      &dataset->preprocessing));
}

static bool val_is_separate(const DataSettings *settings) {
    return settings->val.kind == VAL_PLACE || settings->val.kind == VAL_TEST;
}

static bool check_augmentation(const DataSettings *settings, Shape shape) {
    const Augmentation *augment = &settings->augment.on_device;
    const Node *node = node_get(settings->node, "augment");
    if (shape.rank != 4 && (augment->shift || augment->flip || augment->cutout || settings->augment.crop.on))
        return node_refuse(node, "needs images, but the samples are %s%s", format_sample(shape).text,
                           shape.rank == 3 ? "; if they are grey images, set data.layout" : " numbers");
    return !augment->shift || augment->shift < min64(shape.dims[1], shape.dims[2]) ||
           node_refuse(node, "a shift of %d does not fit images of %dx%d", augment->shift, shape.dims[1],
                       shape.dims[2]);
}

static bool use_given_statistics(Data *data) {
    const Normalisation *given = &data->settings->normalize.given;
    Preprocessing *preprocessing = &data->dataset.preprocessing;
    int channels = preprocessing->shape.dims[preprocessing->shape.rank - 1];
    preprocessing->inputs = (Normalisation){0};
    if (data->settings->normalize.kind == NORMALIZE_NONE)
        return true;
    if (given->count != channels && given->count != 1)
        return node_refuse(node_get(data->settings->node, "normalize"),
                           "has values for %d channels, but the data has %d", given->count, channels);
    if (!normalisation_allocate(data->pool, channels, &preprocessing->inputs))
        return false;
    for (int c = 0; c < channels; c++) {
        preprocessing->inputs.mean[c] = given->mean[c % given->count];
        preprocessing->inputs.std[c] = given->std[c % given->count];
    }
    return true;
}

void data_set_augmentation(Data *data) {
    data->dataset.augmentation = data->settings->augment.on_device;
    data->dataset.crops = data->settings->augment.crop.on;
}

static bool open_all(Data *data, Hash *fingerprint) {
    const DataSettings *settings = data->settings;
    Dataset *dataset = &data->dataset;
    data_set_augmentation(data);
    Hash unused;
    hash_start(&unused);
    dataset->shuffle = settings->shuffle;
    dataset->drop_last = settings->drop_last;
    // Test data is not trained on, but a wrong path is better found now than after the run.
    return open_training_source(data, NULL, fingerprint) &&
           check_augmentation(settings, dataset->preprocessing.shape) &&
           (!val_is_separate(settings) ||
            open_separate(data, SPLIT_VAL, settings->val.place, fingerprint, &dataset->val)) &&
           (!settings->has_test || !(settings->test_node || data->inspects) ||
            open_separate(data, SPLIT_TEST, settings->test, data->inspects ? &unused : NULL,
                          &dataset->test)) &&
           (settings->normalize.kind == NORMALIZE_AUTO || use_given_statistics(data));
}

static bool normalise_inputs(Data *data) {
    const Preprocessing *inherited = &data->inherited.preprocessing;
    Preprocessing *preprocessing = &data->dataset.preprocessing;
    int channels = preprocessing->shape.dims[preprocessing->shape.rank - 1];
    if (data->settings->type->fit)
        return true;
    if (inherited->shape.rank && inherited->shape.dims[inherited->shape.rank - 1] == channels) {
        preprocessing->inputs = inherited->inputs;
        return true;
    }
    if (data->inherited.has_weights)
        note("the weights come with no normalisation for this data, so it is fitted on the training split; "
             "set data.normalize if they were trained with another");
    if (!statistics_of_inputs(data->pool, &data->dataset.train, &preprocessing->inputs))
        return false;
    note_lost_digits(data->dataset.train.source->name, &preprocessing->inputs, NULL);
    return true;
}

// Arrays have no names to tell by.
static bool has_other_targets(const Preprocessing *own, const Preprocessing *inherited) {
    const Names *names = &own->table.targets, *earlier = &inherited->table.targets;
    for (int i = 0; i < names->count && i < earlier->count; i++)
        if (strcasecmp(names->names[i], earlier->names[i]) != 0)
            return true;
    return false;
}

// A loaded last layer predicts in the units that it was trained in.
static bool standardise_targets(Data *data) {
    const Preprocessing *inherited = &data->inherited.preprocessing;
    Normalisation *targets = &data->dataset.preprocessing.targets;
    bool fits = inherited->targets.count == targets->count;
    if (fits && has_other_targets(&data->dataset.preprocessing, inherited)) {
        note("the weights were trained on other targets, or in another order, so their last layer starts out "
             "wrong; "
             "weights.skip can leave it out");
        fits = false;
    }
    if (fits)
        *targets = inherited->targets;
    else if (!statistics_of_targets(data->pool, &data->dataset.train, targets))
        return false;
    note_lost_digits(data->dataset.train.source->targets_name, targets,
                     data->dataset.preprocessing.table.targets.names);
    return true;
}

// Until the splits are made and fitted, a series is its rows.
static void see_rows(const Data *data, Preprocessing *preprocessing) {
    if (data->settings->series.window && preprocessing->shape.rank == 3)
        preprocessing->shape = (Shape)DIMS(1, preprocessing->shape.dims[2]);
}

static bool make_windows(Data *data) {
    const SeriesSettings *series = &data->settings->series;
    Dataset *dataset = &data->dataset;
    if (!series->window)
        return true;
    dataset->preprocessing.shape = (Shape)DIMS(1, series->window, dataset->preprocessing.shape.dims[1]);
    for (Split **split = (Split *[]){&dataset->train, &dataset->val, &dataset->test, NULL}; *split; split++)
        if ((*split)->count && !series_of_split(data->pool, series, *split))
            return false;
    return true;
}

// Last, because statistics are those of the plain images.
static bool add_crops(Data *data) {
    Split *train = &data->dataset.train;
    if (data->dataset.crops)
        train->source =
            crop_source(data->pool, data->settings->type, train->source, data->settings->augment.crop);
    return train->source != NULL;
}

bool data_open_for_training(Data *data) {
    Hash fingerprint;
    hash_start(&fingerprint);
    see_rows(data, &data->inherited.preprocessing);
    if (!open_all(data, &fingerprint))
        return false;
    data->dataset.fingerprint = hash_value(&fingerprint);
    return (data->settings->normalize.kind != NORMALIZE_AUTO || normalise_inputs(data)) &&
           (!data->regression || standardise_targets(data)) && add_crops(data) && make_windows(data);
}

bool data_open_shapes(Data *data) {
    Preprocessing *preprocessing = &data->dataset.preprocessing;
    see_rows(data, &data->inherited.preprocessing);
    return open_all(data, NULL) && make_windows(data) &&
           normalisation_allocate(data->pool, preprocessing->targets.count, &preprocessing->targets) &&
           (data->settings->normalize.kind != NORMALIZE_AUTO ||
            normalisation_allocate(data->pool, preprocessing->shape.dims[preprocessing->shape.rank - 1],
                                   &preprocessing->inputs));
}

static bool open_split(Data *data, SplitName name, Hash *fingerprint) {
    const DataSettings *settings = data->settings;
    Dataset *dataset = &data->dataset;
    if (name == SPLIT_TEST)
        return settings->has_test
                   ? open_separate(data, name, settings->test, fingerprint, &dataset->test)
                   : refuse("there is no test data; give some, or use --split val or --split train");
    if (name == SPLIT_VAL && settings->val.kind == VAL_NONE)
        return refuse("the run held out no validation data; give some data, or use --split train");
    if (name == SPLIT_VAL && val_is_separate(settings))
        return open_separate(data, name, settings->val.place, fingerprint, &dataset->val);
    if (!open_training_source(data, &dataset->preprocessing, fingerprint))
        return false;
    dataset->fingerprint =
        val_is_separate(settings) ? 0 : hash_value(fingerprint); // only a whole one can be compared
    return true;
}

const Split *data_open_split(Data *data, SplitName name, const Preprocessing *known) {
    const Split *splits[SPLIT_COUNT] = {&data->dataset.train, &data->dataset.val, &data->dataset.test};
    Hash fingerprint;
    hash_start(&fingerprint);
    data->dataset.preprocessing = *known;
    data_set_augmentation(data);
    see_rows(data, &data->dataset.preprocessing);
    return open_split(data, name, &fingerprint) && make_windows(data) ? splits[name] : NULL;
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
            !survey(&(Split){.source = &source, .count = source.count}, NULL, &former))
            return false;
    }
    *matches = fingerprint == hash_value(&former);
    if (*matches)
        note("the run began with another JPEG decoder, so its figures will differ slightly");
    return true;
}

void data_close(Data *data) {
    for (int i = 0; i < SPLIT_COUNT; i++)
        if (data->sources[i])
            data->sources[i]->close(data->sources[i]);
    *data = (Data){0};
}
