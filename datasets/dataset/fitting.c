#include "datasets/dataset/fitting.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base/notice.h"
#include "core/families/labels.h"
#include "datasets/arrays/units.h"
#include "datasets/cache/cache.h"
#include "datasets/common/names.h"
#include "datasets/common/statistics.h"
#include "datasets/dataset/classes.h"
#include "datasets/photos/mask.h"

#define STARTS_WRONG ", so their last layer starts out wrong; weights.skip can leave it out"

static bool list_classes(const Fitting *fitting, const Node *node, TargetKind kind, Names *classes) {
    enum { MASK_VALUES = 1 << 16 };
    if (node->kind != NODE_LIST) {
        if (!names_numbered(fitting->pool, (int)strtol(node->text, NULL, 10), classes))
            return false;
    } else if (!(classes->names = POOL_NEW(fitting->pool, const char *, node->count))) {
        return false;
    }
    for (int i = 0; i < node->count; i++) {
        const char *name = classes->names[classes->count++] = node->items[i]->text;
        if (fitting->settings->type->places == PER_PIXEL && !colour_from_name(name, &(uint32_t){0}) &&
            (name[strspn(name, "0123456789")] || strtol(name, NULL, 10) >= MASK_VALUES))
            return node_refuse(node->items[i], "expected a value or colour of the masks, but found '%.100s'",
                               name);
    }
    return classes->count > 1 || kind != TARGET_CLASS || node_refuse(node, "needs two classes or more");
}

bool fitting_declared_classes(const Fitting *fitting, Names classes[MOST_TARGETS]) {
    const Node *given = fitting->settings->classes;
    if (given && fitting->settings->type->places == PER_TOKEN)
        return node_refuse(given, "a language model's classes are its vocabulary; see data.vocabulary");
    for (int entry = 0; given && entry < (given->kind == NODE_MAP ? given->count : 1); entry++) {
        const Node *node = given->kind == NODE_MAP ? given->items[entry] : given;
        Suggestion others = {.given = node->key};
        int found = 0;
        for (int i = 0; i < fitting->targets->count; i++) {
            const TargetRequest *request = &fitting->targets->items[i];
            if (request->kind == TARGET_NUMBERS)
                continue;
            suggestion_offer(&others, request_name(request));
            if (node != given && strcmp(node->key, request_name(request)) != 0)
                continue;
            found++;
            if (!list_classes(fitting, node, request->kind, &classes[i]))
                return false;
        }
        if (!others.count)
            return node_refuse(given, "the model predicts numbers, which have no classes");
        if (!found)
            return node_refuse(node, "no such target has classes") || suggestion_append(&others);
        if (found > 1 && node == given)
            return node_refuse(given, "several targets have classes (%s); give a map from targets to theirs",
                               others.all);
    }
    return true;
}

// One array may be read in two ways, and its fields must then be told apart.
static bool name_target(const Fitting *fitting, int target) {
    Field *field = &fitting->schema->fields[fitting->schema->inputs + target];
    field->name = request_name(&fitting->targets->items[target]);
    for (int earlier = 0; earlier < target; earlier++)
        if (strcmp(request_name(&fitting->targets->items[earlier]), field->name) == 0)
            return (field->name = pool_format(fitting->pool, "%s %d", field->name, target + 1)) != NULL;
    return true;
}

static bool choose_classes(const Fitting *fitting, const Source *source, int target, const Names *declared) {
    const int place = fitting->schema->inputs + target;
    const Field *earlier = earlier_field(&fitting->inherited->schema, fitting->schema, place);
    Field *field = &fitting->schema->fields[place];
    const Names inherited = earlier ? field_classes(earlier) : (Names){0};
    if (!declared->count)
        return classes_of_model(fitting->pool, source, target, &inherited, &field->codec.names) &&
               (field->dtype != DTYPE_I32 ||
                labels_order_classes(fitting->pool, &fitting->inherited->labels, &field->codec.names));
    if (!field_numbers_classes(field) && field->codec.names.count &&
        !names_equal(&field->codec.names, declared))
        return node_refuse(fitting->settings->classes,
                           "the target's columns are its classes, so their own list gives the order");
    if (inherited.count == declared->count && !names_equal(&inherited, declared))
        note("the weights were trained on other classes than data.classes, or in another order" STARTS_WRONG);
    field->codec.names = *declared;
    return field_numbers_classes(field) || field_width(field) == declared->count ||
           node_refuse(fitting->settings->classes, "has %d classes, but %s has %d values for each sample",
                       declared->count, field->origin, field_width(field));
}

static void note_lost_targets(const Fitting *fitting) {
    const Schema *earlier = &fitting->inherited->schema, *schema = fitting->schema;
    for (const Field *target = schema_target(earlier, 0); target < schema_target(earlier, earlier->targets);
         target++) {
        bool found = false;
        for (int place = schema->inputs; place < schema->inputs + schema->targets; place++)
            found |= earlier_field(earlier, schema, place) == target;
        if (!found)
            note("the weights were trained on the target '%.100s', which no output has now; an output that "
                 "takes over its last layer gets new classes or units, unless its target has that name",
                 target->name);
    }
}

bool fitting_describe(const Fitting *fitting, const Source *source) {
    Schema *schema = fitting->schema;
    Names declared[MOST_TARGETS] = {0};
    *schema = source->schema;
    schema->has_weight = false; // a model knows nothing of them
    if (!fitting_declared_classes(fitting, declared))
        return false;
    for (int target = 0; target < schema->targets; target++)
        if (!name_target(fitting, target) || (schema_target(schema, target)->codec.kind == CODEC_CATEGORIES &&
                                              !choose_classes(fitting, source, target, &declared[target])))
            return false;
    note_lost_targets(fitting);
    return true;
}

static bool use_given_statistics(const Fitting *fitting, Field *input) {
    const Normalisation *given = &fitting->settings->normalize.given;
    Normalisation *scale = &input->codec.scale;
    if (given->count != field_width(input) && given->count != 1)
        return node_refuse(node_get(fitting->settings->node, "normalize"),
                           "has values for %d channels, but the data has %d", given->count,
                           field_width(input));
    if (!normalisation_allocate(fitting->pool, field_width(input), scale))
        return false;
    for (int c = 0; c < scale->count; c++) {
        scale->mean[c] = given->mean[c % given->count];
        scale->std[c] = given->std[c % given->count];
    }
    return true;
}

// Photos and the published sets are always bytes, so only floats are looked at.
static bool check_units(const Fitting *fitting, const Split *train, int place) {
    const Field *input = &fitting->schema->fields[place];
    Normalisation own;
    if (!train || input->dtype != DTYPE_F32 || fitting->inherited->resumes)
        return true;
    if (!statistics_of_field(fitting->pool, train, place, &own))
        return false;
    note_other_units(input->origin, &input->codec.scale, &own);
    return true;
}

// Given statistics are for the images, where there are any, and the other inputs are fitted.
static bool normalise_input(const Fitting *fitting, const Split *train, int place) {
    const NormalizeSettings *normalize = &fitting->settings->normalize;
    const Field *earlier = earlier_field(&fitting->inherited->schema, fitting->schema, place);
    Field *input = &fitting->schema->fields[place];
    if (input->dtype == DTYPE_I32 && normalize->kind == NORMALIZE_GIVEN && fitting->schema->inputs == 1)
        return node_refuse(node_get(fitting->settings->node, "normalize"),
                           "tokens are not numbers to normalise");
    if (input->dtype == DTYPE_I32 || normalize->kind == NORMALIZE_NONE) {
        input->codec.scale = (Normalisation){0};
        return true;
    }
    if (normalize->kind == NORMALIZE_GIVEN && columns_are_numbered(&fitting->schema->table))
        return node_refuse(node_get(fitting->settings->node, "normalize"),
                           "would change the numbers of the categories; use auto, robust or none");
    if (normalize->kind == NORMALIZE_GIVEN && (input->shape.rank == 4 || schema_image(fitting->schema) < 0))
        return use_given_statistics(fitting, input) && check_units(fitting, train, place);
    if (fitting->settings->type->fit)
        return true;
    if (!train)
        return normalisation_allocate(fitting->pool, field_width(input), &input->codec.scale);
    if (earlier && field_width(earlier) == field_width(input)) {
        input->codec.scale = earlier->codec.scale;
        return check_units(fitting, train, place);
    }
    if (fitting->inherited->has_weights && place == 0)
        note("the weights come with no normalisation for this data, so it is fitted on the training split; "
             "set data.normalize if they were trained with another");
    if (!statistics_of_field(fitting->pool, train, place, &input->codec.scale) ||
        (normalize->kind == NORMALIZE_ROBUST && !statistics_make_robust(train, place, &input->codec.scale)))
        return false;
    note_lost_digits(input->origin, &input->codec.scale, NULL);
    return true;
}

// Arrays have no names to tell by.
static bool has_other_columns(const Names *names, const Names *earlier) {
    for (int i = 0; i < names->count && i < earlier->count; i++)
        if (strcasecmp(names->names[i], earlier->names[i]) != 0)
            return true;
    return false;
}

// A loaded last layer predicts in the units that it was trained in.
static bool standardise_target(const Fitting *fitting, const Split *train, int place) {
    const Field *earlier = earlier_field(&fitting->inherited->schema, fitting->schema, place);
    Field *field = &fitting->schema->fields[place];
    Codec *codec = &field->codec;
    const bool is_standardised = fitting->targets->items[place - fitting->schema->inputs].is_standardised;
    if (!is_standardised && earlier && earlier->codec.scale.count &&
        (*earlier->codec.scale.mean != 0 || *earlier->codec.scale.std != 1))
        note("the weights were trained on standardised targets" STARTS_WRONG);
    Normalisation own;
    if (!(train ? statistics_of_field(fitting->pool, train, place, &own)
                : normalisation_allocate(fitting->pool, field_width(field), &own)))
        return false;
    codec->means = own.mean;
    if (!train || !is_standardised)
        return normalisation_allocate(fitting->pool, field_width(field), &codec->scale);
    bool fits = earlier && earlier->codec.scale.count == field_width(field);
    if (fits && has_other_columns(&codec->names, &earlier->codec.names)) {
        note("the weights were trained on other targets, or in another order" STARTS_WRONG);
        fits = false;
    }
    codec->scale = fits ? earlier->codec.scale : own;
    note_lost_digits(field->origin, &codec->scale, codec->names.count ? codec->names.names : NULL);
    return true;
}

typedef struct {
    const Split *train;
    int target, classes;
} ShareCount;

static bool count_shares(const void *context, void *result) {
    const ShareCount *job = context;
    Pool pool = {0};
    double *totals = POOL_NEW(&pool, double, 2 * (int64_t)job->classes);
    const bool ok =
        totals && classes_count(job->train, job->target, job->classes, totals, totals + job->classes);
    for (int k = 0; ok && k < job->classes; k++)
        ((float *)result)[k] = totals[k] > 0 ? (float)(totals[k] / totals[job->classes + k]) : 0;
    pool_free(&pool);
    return ok;
}

// For the baseline, and for a loss that balances the classes.
static bool measure_shares(const Fitting *fitting, const Split *train, int target) {
    const TargetRequest *request = &fitting->targets->items[target];
    Codec *codec = &fitting->schema->fields[fitting->schema->inputs + target].codec;
    const int count = codec->names.count;
    if (codec->kind == CODEC_TOKENIZER || request->kind == TARGET_BOXES)
        return !request->needs_shares ||
               node_refuse(request->node,
                           "a language model's tokens cannot be balanced; remove class_weights");
    Hash classes;
    hash_start(&classes);
    hash_add(&classes, &target, sizeof target);
    for (int k = 0; k < count; k++)
        hash_add(&classes, codec->names.names[k], strlen(codec->names.names[k]) + 1);
    codec->means = POOL_NEW(fitting->pool, float, count);
    return codec->means && (!train || cache_recall(train, "shares 1", hash_value(&classes), count_shares,
                                                   &(ShareCount){train, target, count}, codec->means,
                                                   count * (int64_t)sizeof *codec->means));
}

// Inputs of one shape get the statistics of them all, so that shared weights see a sample alike in each.
static void pool_statistics(Schema *schema, int first) {
    Normalisation *pooled = &schema->fields[first].codec.scale;
    for (int other = first + 1, count = 1; other < schema->inputs; other++) {
        Normalisation *own = &schema->fields[other].codec.scale;
        if (!shape_equal(schema->fields[other].shape, schema->fields[first].shape) ||
            own->count != pooled->count || own->mean == pooled->mean)
            continue;
        const double share = 1.0 / ++count;
        for (int c = 0; c < own->count; c++) {
            const double apart = (double)own->mean[c] - pooled->mean[c];
            pooled->mean[c] += (float)(share * apart);
            pooled->std[c] =
                (float)sqrt((1 - share) * pooled->std[c] * pooled->std[c] +
                            share * own->std[c] * own->std[c] + share * (1 - share) * apart * apart);
        }
        *own = *pooled;
    }
}

bool fitting_measure(const Fitting *fitting, const Split *train) {
    const Schema *schema = fitting->schema;
    for (int place = 0; place < schema->inputs; place++)
        if (!normalise_input(fitting, train, place))
            return false;
    for (int place = 0;
         fitting->shares_weights && !fitting->inherited->schema.inputs && place < schema->inputs; place++)
        pool_statistics(fitting->schema, place);
    for (int target = 0; target < schema->targets; target++) {
        const TargetRequest *request = &fitting->targets->items[target];
        if (request->kind == TARGET_NUMBERS ? !standardise_target(fitting, train, schema->inputs + target)
                                            : !measure_shares(fitting, train, target))
            return false;
    }
    return true;
}
