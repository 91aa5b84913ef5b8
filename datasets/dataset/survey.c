#include "datasets/dataset/survey.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/number.h"
#include "core/ops/box.h"
#include "datasets/common/scan.h"
#include "datasets/common/targets.h"
#include "datasets/dataset/split.h"

typedef struct {
    Hash hashes[MOST_FIELDS]; // apart, so that the size of a piece does not matter
    Split *split;
    const TargetRequests *targets;
    Problems *problems;
} Survey;

// The words after "sample N", or none.
static ShortText find_problem(const Survey *survey, int place, const void *sample) {
    const Schema *schema = &survey->split->source->schema;
    const Field *field = &schema->fields[place];
    if (place < schema->inputs) {
        const int64_t bad = first_not_finite(sample, shape_count(field->shape));
        return bad < 0 ? (ShortText){""} : format_short("has NaN or infinity at value %" PRId64, bad);
    }
    if (place == schema_weight(schema))
        return is_usable_weight(*(const float *)sample)
                   ? (ShortText){""}
                   : format_short("has the weight %g, which is not 0 or more", *(const float *)sample);
    if (field->dtype == DTYPE_F32)
        return target_row_problem(&survey->targets->items[place - schema->inputs], sample,
                                  field_width(field));
    return *field->codec.names.names[*(const int32_t *)sample] ||
                   survey->targets->items[place - schema->inputs].may_be_missing
               ? (ShortText){""}
               : (ShortText){"has a missing label (NaN, infinite or empty)"};
}

// A sample that cannot be trained on leaves the split.
static bool check_field(Survey *survey, int place, const Piece *piece) {
    Split *split = survey->split;
    const Schema *schema = &split->source->schema;
    const Field *field = &schema->fields[place];
    const int target = place - schema->inputs;
    const char *sample = piece->fields[place];
    const int64_t values = (piece->records.end - piece->records.begin) * shape_count(field->shape);
    if (target < 0 && (field->dtype != DTYPE_F32 || first_not_finite(piece->fields[place], values) < 0))
        return true;
    for (int64_t record = piece->records.begin; record < piece->records.end;
         record++, sample += field_bytes(field)) {
        const ShortText problem = find_problem(survey, place, sample);
        if (!*problem.text || !split_has(split, record))
            continue;
        split_move(split, NULL, record);
        refuse("%s: sample %" PRId64 " %s (counting from 0)", field->origin, record, problem.text);
        if (target >= 0 && target < schema->targets)
            error_append("%s", target_advice(&survey->targets->items[target],
                                             field->dtype == DTYPE_I32 || strstr(problem.text, "NaN")));
        if (!problems_add(survey->problems))
            return false;
    }
    return true;
}

static bool visit(void *context, const Piece *piece) {
    Survey *survey = context;
    const Schema *schema = &survey->split->source->schema;
    const int64_t count = piece->records.end - piece->records.begin;
    for (int i = 0; i < schema_count(schema); i++) {
        hash_add(&survey->hashes[i], piece->fields[i], (size_t)(count * field_bytes(&schema->fields[i])));
        if (!check_field(survey, i, piece))
            return false;
    }
    return true;
}

// What goes into a fingerprint, and in which order, is fixed by the checkpoints that hold one.
bool survey(Split *split, const TargetRequests *targets, Problems *problems, Hash *fingerprint) {
    const Source *source = split->source;
    const Schema *schema = &source->schema;
    Survey state = {.split = split, .targets = targets, .problems = problems};
    for (int i = 0; i < schema_count(schema); i++)
        hash_start(&state.hashes[i]);
    if (!source->digest && !scan_source(source, ALL_FIELDS, visit, &state))
        return false;
    for (int i = 0; i < (source->digest ? 2 : schema_count(schema)); i++) {
        const uint64_t part = source->digest && i == 0 ? source->digest : hash_value(&state.hashes[i]);
        hash_add(fingerprint, &part, sizeof part);
    }
    for (const Field *input = schema->fields; !source->digest && input < schema->fields + schema->inputs;
         input++)
        hash_add(fingerprint, input->shape.dims,
                 (size_t)input->shape.rank * sizeof(int)); // a table has none yet
    for (int target = 0; target < schema->targets; target++) {
        const Names classes = field_classes(schema_target(schema, target));
        for (int i = 0; i < classes.count; i++)
            hash_add(fingerprint, classes.names[i], strlen(classes.names[i]) + 1);
    }
    return split->count > 0 || refuse("%s has no sample that is finite", source->name);
}

static int target_width(const Field *target) {
    return target->dtype == DTYPE_I32 ? 1 : field_width(target);
}

bool check_source_fits(const Schema *schema, const Source *source) {
    const Schema *own = &source->schema;
    if (own->inputs != schema->inputs)
        return refuse("%s has %d input%s, but the training data has %d", source->name, own->inputs,
                      plural(own->inputs), schema->inputs);
    for (int i = 0; i < own->inputs; i++) {
        const Field *input = &own->fields[i], *wanted = &schema->fields[i];
        if (input->longest ? input->longest > wanted->shape.dims[1]
                           : !shape_equal(input->shape, wanted->shape))
            return refuse("%s has samples of %s, but the training data has %s", input->origin,
                          format_sample(input->shape).text, format_sample(wanted->shape).text);
    }
    for (int i = 0; i < own->targets; i++) {
        const Field *target = schema_target(own, i), *wanted = schema_target(schema, i);
        if (target_width(target) != target_width(wanted))
            return refuse("%s has %d value%s to predict for each sample, but the training data has %d",
                          target->origin, target_width(target), plural(target_width(target)),
                          target_width(wanted));
    }
    return true;
}

typedef struct {
    const Split *split;
    int place;
    bool *has_some; // for each of the target's values
} Presence;

static bool find_present(void *context, const Piece *piece) {
    const Presence *presence = context;
    const Schema *schema = &presence->split->source->schema;
    const Field *field = &schema->fields[presence->place];
    const float *values = piece->fields[presence->place],
                *weights = schema->has_weight ? piece->fields[schema_weight(schema)] : NULL;
    const int32_t *classes = piece->fields[presence->place],
                  *map = presence->split->class_maps[presence->place - schema->inputs];
    const int width = target_width(field);
    for (int64_t i = 0; i < piece->records.end - piece->records.begin; i++)
        for (int k = 0; split_has(presence->split, piece->records.begin + i) &&
                        (!weights || weights[i] > 0) && k < width;
             k++)
            presence->has_some[k] |=
                field->dtype == DTYPE_I32 ? model_class(map, classes[i]) >= 0 : !isnan(values[i * width + k]);
    return true;
}

static bool find_object(void *context, const Piece *piece) {
    const Presence *presence = context;
    const int rows = presence->split->source->schema.fields[presence->place].shape.dims[1];
    const float *box = piece->fields[presence->place];
    for (int64_t record = piece->records.begin; record < piece->records.end; record++)
        for (int row = 0; row < rows; row++, box += BOX_VALUES)
            *presence->has_some |= box_is_object(box) && split_has(presence->split, record);
    return true;
}

static bool check_has_objects(const Split *split, bool is_training) {
    bool has_some = false;
    Presence presence = {split, split->source->schema.inputs, &has_some};
    return scan_source(split->source, only_field(presence.place), find_object, &presence) &&
           (has_some || refuse("the %s photos of %s have no boxes; choose other ones with data.val",
                               is_training ? "training" : "validation", split->source->name));
}

bool check_has_targets(const Split *split, const TargetRequests *targets, bool is_training) {
    const Schema *schema = &split->source->schema;
    if (field_has_boxes(schema_target(schema, 0)))
        return check_has_objects(split, is_training);
    bool has_any = false, ok = true;
    for (int i = 0; ok && i < schema->targets; i++) {
        const Field *target = schema_target(schema, i);
        if (field_has_places(target) || !(schema->has_weight || targets->items[i].may_be_missing)) {
            has_any = true;
            continue;
        }
        Pool pool = {0};
        Presence presence = {split, schema->inputs + i, POOL_NEW(&pool, bool, target_width(target))};
        ok = presence.has_some &&
             scan_source(split->source, only_field(presence.place) | only_field(schema_weight(schema)),
                         find_present, &presence);
        for (int k = 0; ok && k < target_width(target); k++) {
            has_any |= presence.has_some[k];
            if (is_training && !presence.has_some[k])
                ok = refuse("%s: the target '%.100s' is missing%s in every training sample, so there is "
                            "nothing to learn",
                            target->origin,
                            target->dtype == DTYPE_F32 && target->codec.names.count
                                ? target->codec.names.names[k]
                                : request_name(&targets->items[i]),
                            schema->has_weight ? ", or has a weight of 0," : "");
        }
        pool_free(&pool);
    }
    return ok && (has_any || refuse("every target of the samples to score in %s is missing or has a weight "
                                    "of 0; choose other ones with data.val",
                                    split->source->name));
}
