#include "datasets/dataset/data_settings.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "datasets/common/names.h"
#include "datasets/dataset/augment_settings.h"
#include "datasets/text/tokens.h"

#define REGISTER(name) extern const DataType name;
#include "generated/DataType.h"
#undef REGISTER

const DataType *const data_types[] = {
#define REGISTER(name) &(name),
#include "generated/DataType.h"
    NULL,
};

static bool read_type(const Option *option, Node *node, void *value) {
    (void)option;
    const char *words[COUNT_OF(data_types)] = {0};
    for (int i = 0; data_types[i]; i++)
        words[i] = data_types[i]->word;
    int index = 0;
    if (!read_choice(&(Option){.choices = words}, node, &index))
        return false;
    *(const DataType **)value = data_types[index];
    return true;
}

static float *read_floats(const Option *option, Node *node) {
    float *values = node->kind == NODE_LIST || node_wrap(node, NULL)
                        ? POOL_NEW(node->document->pool, float, node->count)
                        : NULL;
    for (int i = 0; values && i < node->count; i++) {
        double value = 0;
        if (!read_real(option, node->items[i], &value))
            return NULL;
        values[i] = (float)value;
    }
    return values;
}

static bool read_statistics(Node *node, Normalisation *given) {
    typedef struct {
        Node *mean, *std;
    } Lists;
    static const Option options[] = {
        {OPTION(Lists, mean, read_node), NULL, "a number for each channel", .required = true, .min = -1e30,
         .max = 1e30},
        {OPTION(Lists, std, read_node), NULL, "a number for each channel", .required = true, .min = 1e-30,
         .max = 1e30},
        {0},
    };
    Lists lists = {0};
    if (!options_read(options, node, &lists))
        return false;
    given->mean = read_floats(&options[0], lists.mean);
    given->std = given->mean ? read_floats(&options[1], lists.std) : NULL;
    given->count = lists.mean->count;
    return given->std && ((lists.std->count == given->count && given->count > 0) ||
                          node_refuse(node, "mean has %d values and std %d; give both one for each channel",
                                      given->count, lists.std->count));
}

static bool read_normalize(const Option *option, Node *node, void *value) {
    static float imagenet_mean[] = {0.485F, 0.456F, 0.406F}, imagenet_std[] = {0.229F, 0.224F, 0.225F};
    NormalizeSettings *normalize = value;
    *normalize = (NormalizeSettings){node_is_off(node) ? NORMALIZE_NONE : NORMALIZE_GIVEN};
    if (node->kind == NODE_MAP)
        return read_statistics(node, &normalize->given);
    normalize->given = (Normalisation){3, imagenet_mean, imagenet_std};
    if (normalize->kind == NORMALIZE_NONE || read_choice(option, node, &normalize->kind))
        return true;
    error_advise(" (or {mean, std})");
    return false;
}

// A path, or a map from the names of inputs to theirs.
static bool read_place_path(const Option *option, Node *node, void *value) {
    DataPlace *place = value;
    if (node->kind != NODE_MAP)
        return read_path(option, node, (void *)&place->path);
    if (node->count < 1 || node->count > MOST_INPUTS)
        return node_refuse(node, "expected 1 to %d inputs, as in {left: l.npy, right: r.npy}", MOST_INPUTS);
    place->input_paths = node;
    for (int i = node->count - 1; i >= 0; i--)
        if (!read_path(option, node->items[i], (void *)&place->path))
            return false;
    return true;
}

static bool check_place_path(const DataType *type, const DataPlace *place) {
    return !place->input_paths || type->names_inputs ||
           node_refuse(place->input_paths,
                       "expected one path, but found a map; only npy data has named inputs");
}

static bool read_class_list(Node *node) {
    if (node->kind != NODE_LIST)
        return node->kind == NODE_SCALAR && isdigit((unsigned char)*node->text)
                   ? read_int(&(Option){.min = 1, .max = MOST_CLASSES}, node, &(int){0})
                   : node_refuse(node, "expected a number, or a list such as [cat, dog], but found %s",
                                 node_describe(node).text);
    if (node->count < 1 || node->count > MOST_CLASSES)
        return node_refuse(node, "expected 1 to 100,000 classes");
    Pool pool = {0};
    NameIndex seen = {.pool = &pool};
    bool ok = true;
    for (int i = 0; ok && i < node->count; i++) {
        const char *name = NULL;
        ok = read_text(NULL, node->items[i], (void *)&name) && name_index_merge(&seen, name) &&
             (seen.list.count > i || node_refuse(node->items[i], "'%.100s' is listed twice", name));
    }
    pool_free(&pool);
    return ok;
}

static bool read_classes(const Option *option, Node *node, void *value) {
    if (node_is_word(node, "auto"))
        return true;
    for (int i = 0; i < (node->kind == NODE_MAP ? node->count : 1); i++)
        if (!read_class_list(node->kind == NODE_MAP ? node->items[i] : node))
            return false;
    return read_node(option, node, value);
}

#define DATA(field, reader) OPTION(DataSettings, field, reader)

const Option data_options[] = {
    {DATA(type, read_type), NULL, "the kind of data, such as csv, images or cifar10", .required = true},
    {"path", read_place_path, offsetof(DataSettings, train), NULL,
     "the file or folder; for arrays, also a map from inputs to files", .forms = FORM_TEXT | FORM_MAP},
    {"source", read_bundle, offsetof(DataSettings, source.bundle), NULL,
     "pets, shakespeare or coco: a known set that supplies the paths not given", .forms = FORM_TEXT},
    {"val", read_node, offsetof(DataSettings, val_node), "0.1",
     "a fraction, {fraction: F, most: N}, {last: F}, a path, test, or 0", .forms = FORM_TEXT | FORM_MAP},
    {"test", read_node, offsetof(DataSettings, test_node), NULL, "a path; the official test set by default",
     .forms = FORM_TEXT | FORM_MAP},
    {DATA(seed, read_int64), NULL, "fixes the splits alone; seed by default"},
    {DATA(group, read_text_list), NULL,
     "a table's columns whose rows stay on one side of a split; with window, they tell series apart",
     .forms = FORM_TEXT | FORM_LIST},
    {DATA(classes, read_classes), NULL, "their number, or a list in order; those of the data by default",
     CHOICES("auto"), .forms = FORM_INT | FORM_TEXT | FORM_LIST | FORM_MAP},
    {DATA(limit, read_int_or_word), "all", "use a stratified subset of this many samples", .min = 1},
    {DATA(shuffle, read_bool), "true", "a new order each epoch"},
    {DATA(drop_last, read_bool), "false", "leave out a short last batch"},
    {DATA(normalize, read_normalize), "auto", "{mean, std} by channel or column, or a word",
     CHOICES("auto", "none", "imagenet", "robust"), .forms = FORM_MAP | FORM_OFF},
    {DATA(augment, read_augment), "none", "a list such as [shift: 4, flip, cutout: 8]",
     .fields = augment_options, .forms = FORM_LIST | FORM_OFF},
    {DATA(on_error, read_choice), "stop", "skip leaves out training samples that cannot be read",
     CHOICES("stop", "skip")},
    {DATA(follow, read_section_or_off), NULL,
     "trains on the newest samples of a folder that gains .npz files", .fields = follow_options,
     .forms = FORM_OFF},
    {0},
};

// A path, or a map that also has the type's own keys. Keys that it leaves out are those of the training data.
static bool read_place(const DataSettings *settings, Node *node, DataPlace *place) {
    static const Option options[] = {
        {"path", read_place_path, 0, NULL, "the file or folder", .required = true}, {0}};
    const DataType *type = settings->type;
    *place =
        (DataPlace){.section = node,
                    .options = pool_copy(node->document->pool, settings->train.options, type->options_size),
                    .official_test = type->published};
    return place->options &&
           options_read_groups((OptionGroup[]){{options, place}, {type->place_options, place->options}}, 2,
                               node) &&
           check_place_path(type, place);
}

#define HELD_OUT(key)                                                                                      \
    {key,     read_real, offsetof(ValSettings, fraction), NULL, "the share to hold out", .required = true, \
     FRACTION},                                                                                            \
        {OPTION(ValSettings, most, read_int), NULL, "the most samples to hold out", .min = 1}, {           \
        0                                                                                                  \
    }

static bool read_val(DataSettings *settings, Node *node) {
    static const Option drawn[] = {HELD_OUT("fraction")}, last[] = {HELD_OUT("last")};
    ValSettings *val = &settings->val;
    if (node_is_off(node))
        return true;
    if (node_is_word(node, "test")) {
        *val = (ValSettings){VAL_TEST, .place = settings->test};
        return settings->has_test || node_refuse(node, "there is no test data; set data.test");
    }
    const bool is_last = node_get(node, "last") != NULL,
               is_map = is_last || node_get(node, "fraction") || node_get(node, "most");
    if (!is_map && (node->kind != NODE_SCALAR || node->text[strspn(node->text, "0123456789+-.,eE% ")])) {
        val->kind = VAL_PLACE;
        return read_place(settings, node, &val->place);
    }
    if (is_map ? !options_read(is_last ? last : drawn, node, val) : !read_real(drawn, node, &val->fraction))
        return false;
    val->kind = val->fraction == 0 ? VAL_NONE : is_last ? VAL_LAST : VAL_FRACTION;
    return true;
}

// Samples come and go, so nothing can be said of their order or of a fixed part of them.
static bool check_follow(const DataSettings *settings) {
    const Node *node = settings->node;
    if (!settings->follow.keep)
        return true;
    if (!settings->type->can_follow || settings->train.input_paths)
        return node_refuse(node_get(node, "follow"), "needs type: npy, and a folder as the path");
    if (val_is_share(settings))
        return node_refuse(settings->val_node,
                           "no share of followed data can be held out; give 0, or a file");
    const char *unfit = settings->limit                          ? "limit"
                        : !settings->shuffle                     ? "shuffle"
                        : settings->drop_last                    ? "drop_last"
                        : settings->series.window                ? "window"
                        : augmentation_crops(&settings->augment) ? "augment"
                                                                 : NULL;
    return !unfit || node_refuse(node_get(node, unfit),
                                 "%s cannot be used with data.follow, which draws whole batches at random",
                                 strcmp(unfit, "augment") == 0 ? "resized_crop" : "this");
}

// The default is taken out, or the resolved config would be refused in turn.
static bool check_vocabulary(Node *node) {
    const Node *size = node_get(node, "vocabulary");
    if (!size || !asks_for_pretrained_tokens(node))
        return true;
    if (!size->is_default)
        return node_refuse(size, "does not apply to tokens: pretrained, whose vocabulary is the model's");
    node_remove(node, "vocabulary");
    return true;
}

bool data_settings_read(Node *node, DataSettings *settings) {
    *settings = (DataSettings){.node = node, .seed = -1};
    if (node->kind == NODE_SCALAR && !node_wrap(node, "type"))
        return false;
    Node *word = node_get(node, "type");
    if (!word)
        return node_refuse(node, "'type' is missing: %s", data_options->help);
    if (!read_type(NULL, word, &settings->type))
        return false;
    if (settings->type->variant && node_get(node, settings->type->variant_key))
        settings->type = settings->type->variant;
    const DataType *type = settings->type;
    bool is_series = type->has_rows && node_is_given(node_get(node, series_options->name));
    for (const Option *option = series_options + 1; type->has_rows && !is_series && option->name; option++)
        if (node_get(node, option->name))
            return node_refuse(node_get(node, option->name),
                               "needs data.window, which makes a series of the rows");
    if (is_followed(node) && !node_get(node, "val") && !node_set(node, "val", node_scalar(node, "0")))
        return false;
    settings->train.options = pool_alloc(node->document->pool, 1, type->options_size);
    if (!settings->train.options || !bundle_lend_paths(&settings->source, type, node) ||
        !options_read_groups((OptionGroup[]){{data_options, settings},
                                             {type->options, settings->train.options},
                                             {is_series        ? series_options
                                              : type->has_rows ? (Option[]){series_options[0], {0}}
                                                               : NULL,
                                              &settings->series}},
                             3, node))
        return false;
    bundle_take_back_paths(&settings->source, node);
    settings->type = type; // reading the key has set it back from its variant
    settings->train.section = node;
    if (!check_place_path(type, &settings->train) || !check_vocabulary(node))
        return false;
    settings->series.group = is_series ? settings->group : NULL;
    if (!type->has_columns && (settings->group || settings->series.time))
        return node_refuse(node_get(node, settings->group ? "group" : "time"),
                           "names a column, which only a table has");
    if (!settings->train.path && !type->published)
        return node_refuse(node, "'path' is missing: where the samples are, as in data.path=PATH");
    bool own_test = settings->test_node && !node_is_off(settings->test_node);
    settings->has_test = own_test || (type->published && !settings->test_node);
    settings->test = settings->train;
    settings->test.official_test = true;
    return (!own_test || read_place(settings, settings->test_node, &settings->test)) &&
           read_val(settings, settings->val_node) && check_follow(settings);
}
