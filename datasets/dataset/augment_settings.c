#include "datasets/dataset/augment_settings.h"

#include <string.h>

#define AUGMENT(name, reader, field) name, reader, offsetof(Augmentation, field)

// A section that may be given as true, for its defaults, or as false.
static bool read_switched(const Option *option, Node *node, void *value) {
    if (node_is_word(node, "true"))
        node->kind = NODE_NULL;
    return read_section_or_off(option, node, value);
}

static const Option crop_options[] = {
    {AUGMENT("min_area", read_real, crop_area), "0.08", "the least share of the image in a crop",
     .above_min = true, .max = 1},
    {0},
};

typedef struct {
    double strength, reach[JITTERS];
} Jitter;

static const Option jitter_options[] = {
    {OPTION(Jitter, strength, read_real), "0", "stands for each of the next three that is not given",
     .max = 100},
    {"brightness", read_real, offsetof(Jitter, reach[JITTER_BRIGHTNESS]), NULL,
     "the furthest that its factor is from 1", .max = 100},
    {"contrast", read_real, offsetof(Jitter, reach[JITTER_CONTRAST]), NULL, "likewise", .max = 100},
    {"saturation", read_real, offsetof(Jitter, reach[JITTER_SATURATION]), NULL, "likewise", .max = 100},
    {"hue", read_real, offsetof(Jitter, reach[JITTER_HUE]), "0", "the furthest turn of the colour wheel",
     .max = 0.5},
    {0},
};

// The word alone has the strength of timm's recipes.
static bool read_jitter(const Option *option, Node *node, void *value) {
    Jitter jitter = {.reach = {-1, -1, -1}};
    if (node_is_off(node))
        return true;
    if (node_is_word(node, "true")) {
        node->text = "0.4";
        node->typed = NULL;
    }
    if (!read_section(option, node, &jitter))
        return false;
    for (int i = 0; i < JITTERS; i++)
        ((double *)value)[i] = jitter.reach[i] < 0 ? jitter.strength : jitter.reach[i];
    return true;
}

static const Option shift_options[] = {
    {AUGMENT("pixels", read_int, shift), "4", "the furthest an image moves", .max = 1 << 14},
    {AUGMENT("mode", read_choice, shift_mode), "zero", "what moves in", CHOICES("zero", "reflect")},
    {0},
};

// The choices are in the order of FlipMode, from its second on.
static bool read_flip(const Option *option, Node *node, void *value) {
    bool flips = false;
    for (int i = 0; option->choices[i]; i++)
        if (node_is_word(node, option->choices[i])) {
            *(FlipMode *)value = FLIP_HORIZONTAL + i;
            return true;
        }
    if (!read_bool(option, node, &flips))
        return error_last()->kind == ERROR_INPUT &&
               node_refuse(node,
                           "expected true, false, horizontal, vertical, both or alternate, but found %s",
                           node_describe(node).text);
    *(FlipMode *)value = flips ? FLIP_HORIZONTAL : FLIP_NEVER;
    return true;
}

static bool read_erased_area(const Option *option, Node *node, void *value) {
    const double *shares = value;
    return read_real_pair(option, node, value) &&
           (shares[0] <= shares[1] || node_refuse(node, "the lesser share comes first"));
}

static const Option erase_options[] = {
    {AUGMENT("probability", read_real, erase), "0.5", "the share of the images that get a rectangle",
     .max = 1},
    {AUGMENT("area", read_erased_area, erase_area), "[0.02, 0.33]",
     "the least and the most of an image that it covers", .above_min = true, FRACTION,
     .forms = FORM_REAL | FORM_PAIR},
    {0},
};

const Option augment_options[] = {
    {"resized_crop", read_switched, 0, NULL, "stretches a random part of each image", .fields = crop_options,
     .forms = FORM_BOOL | FORM_OFF},
    {AUGMENT("color_jitter", read_jitter, jitter), NULL, "changes the colours of images at random",
     .fields = jitter_options, .forms = FORM_BOOL | FORM_OFF},
    {AUGMENT("trivial_augment", read_bool, trivial), NULL,
     "one of 14 changes to each image, at a random strength"},
    {AUGMENT("rotate", read_real, rotate), NULL, "turns images by up to this many degrees each way",
     .max = 180},
    {"shift", read_section, 0, NULL, "moves images at random", .fields = shift_options},
    {AUGMENT("flip", read_flip, flip), NULL,
     "mirrors half of them at random; or the other half in each next epoch", .forms = FORM_BOOL,
     CHOICES("horizontal", "vertical", "both", "alternate")},
    {AUGMENT("cutout", read_int, cutout), NULL, "blanks a square of this size", .max = 1 << 14},
    {"erase", read_switched, 0, NULL, "blanks a rectangle of a random size", .fields = erase_options,
     .forms = FORM_BOOL | FORM_OFF},
    {AUGMENT("mixup", read_real, mixup), NULL,
     "blends pairs of samples; a larger alpha blends them more evenly", .max = 1000},
    {AUGMENT("cutmix", read_real, cutmix), NULL,
     "pastes a rectangle of one sample into another; takes an alpha too", .max = 1000},
    {0},
};

static bool check_has_value(const Node *item) {
    static const struct {
        const char *word, *value, *example;
    } needy[] = {{"cutout", "a size", "8"},
                 {"rotate", "degrees", "15"},
                 {"mixup", "an alpha", "0.2"},
                 {"cutmix", "an alpha", "1"}};
    for (int i = 0; i < COUNT_OF(needy); i++)
        if (node_is_word(item, needy[i].word))
            return node_refuse(item, "%s needs %s, as in %s: %s", needy[i].word, needy[i].value,
                               needy[i].word, needy[i].example);
    return true;
}

static bool is_horizontal_and_vertical(const Node *first, const Node *second) {
    return (node_is_word(first, "true") || node_is_word(first, "horizontal")) &&
           node_is_word(second, "vertical");
}

// [flip, flip: vertical] is `flip: both`. No other key may come twice.
static bool add_item(Node *map, Node *item) {
    if (item->kind != NODE_SCALAR && (item->kind != NODE_MAP || item->count != 1))
        return node_refuse(
            item, "expected a word such as flip, or a word with a value such as shift: 4, but found %s",
            node_describe(item).text);
    if (!check_has_value(item))
        return false;
    const char *word = item->kind == NODE_MAP ? item->items[0]->key : item->text;
    Node *earlier = node_get(map, word), *value = item->kind == NODE_MAP        ? item->items[0]
                                                  : node_is_word(item, "shift") ? node_new(item, NODE_MAP)
                                                                                : node_scalar(item, "true");
    if (!earlier || !value)
        return node_append(map, word, value);
    if (strcmp(word, "flip") == 0 &&
        (is_horizontal_and_vertical(earlier, value) || is_horizontal_and_vertical(value, earlier)))
        return node_set(map, word, node_scalar(item, "both"));
    return node_refuse(item, "%.100s is repeated", word);
}

// A list such as [shift: 4, flip] becomes the map {shift: 4, flip: true}, which is also accepted as it is.
static bool list_to_map(Node *list) {
    Node map = *list;
    map.kind = NODE_MAP;
    map.count = 0;
    for (int i = 0; i < list->count; i++)
        if (!add_item(&map, list->items[i]))
            return false;
    *list = map;
    for (int i = 0; i < list->count; i++)
        list->items[i]->parent = list;
    return true;
}

bool read_augment(const Option *option, Node *node, void *value) {
    if (node_is_off(node))
        return true;
    return (node->kind != NODE_SCALAR || node_wrap(node, NULL)) &&
           (node->kind != NODE_LIST || list_to_map(node)) && read_section(option, node, value);
}

static bool check_image(const Augmentation *augment, const Node *node, Shape shape) {
    const int channels = shape.dims[3];
    if (augment->shift >= min64(shape.dims[1], shape.dims[2]))
        return node_refuse(node, "a shift of %d does not fit images of %dx%d", augment->shift, shape.dims[1],
                           shape.dims[2]);
    if (augmentation_recolours(augment) && channels != 1 && channels != 3)
        return node_refuse(node, "%s needs grey or RGB images, but these have %d channels",
                           augment->trivial ? "trivial_augment" : "color_jitter", channels);
    return channels > 1 || !augmentation_jitters(augment) || augment->jitter[JITTER_BRIGHTNESS] > 0 ||
           augment->jitter[JITTER_CONTRAST] > 0 ||
           node_refuse(node,
                       "grey images have no saturation or hue; give color_jitter a brightness or a contrast");
}

// Each sample must have a target that is a mixture of two others.
static bool check_mixing(const Augmentation *augment, const Node *node, const Schema *schema,
                         const TargetRequests *targets) {
    const char *word = augment->mixup > 0 ? "mixup" : "cutmix";
    const Field *first = schema_target(schema, 0);
    if (schema->inputs > 1)
        return node_refuse(node, "%s needs data with one input", word);
    if (schema->has_weight)
        return node_refuse(node, "%s cannot mix samples that have weights", word);
    if (field_has_boxes(first))
        return node_refuse(node, "%s cannot be used with boxes, which cannot be mixed", word);
    if (field_has_places(first))
        return augment->mixup == 0 ||
               node_refuse(node, "mixup cannot be used with masks, where a pixel has one class; cutmix can");
    for (const TargetRequest *target = targets->items; target < targets->items + targets->count; target++) {
        if (target->may_be_missing)
            return node_refuse(node, "%s cannot mix targets that may be missing", word);
        if (target->kind == TARGET_NUMBERS && augment->cutmix > 0)
            return node_refuse(
                node, "cutmix needs classes or labels, but the targets are numbers; mixup can blend those");
    }
    return true;
}

bool augment_check(const Augmentation *augment, const Node *node, const Schema *schema,
                   const TargetRequests *targets) {
    const Shape first = schema->fields->shape;
    if (!augmentation_is_on(augment))
        return true;
    if (schema_image(schema) < 0)
        return node_refuse(node, "needs images, but the samples are %s%s", format_sample(first).text,
                           first.rank == 3 ? "; if they are grey images, set data.layout" : " numbers");
    for (const Field *input = schema->fields; input < schema->fields + schema->inputs; input++)
        if (input->shape.rank == 4 && !check_image(augment, node, input->shape))
            return false;
    if (augmentation_crops(augment) && schema->inputs > 1)
        return node_refuse(node, "resized_crop needs data with one input; shift works on several");
    if (augment->shift && augment->shift_mode == SHIFT_REFLECT && field_has_boxes(schema_target(schema, 0)))
        return node_refuse(
            node, "a shift with mode: reflect would bring in objects that have no boxes; use mode: zero");
    return !augmentation_mixes(augment) || check_mixing(augment, node, schema, targets);
}
