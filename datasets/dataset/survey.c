#include "datasets/dataset/survey.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/number.h"
#include "datasets/common/scan.h"
#include "datasets/common/targets.h"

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
    return *field->codec.names.names[*(const int32_t *)sample]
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
        split->members[record / 64] &= ~((uint64_t)1 << record % 64);
        split->count--;
        refuse("%s: sample %" PRId64 " %s (counting from 0)", field->origin, record, problem.text);
        if (target >= 0 && target < schema->targets && field->dtype == DTYPE_F32)
            error_append("%s", target_row_advice(&survey->targets->items[target]));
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
