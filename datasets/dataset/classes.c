#include "datasets/dataset/classes.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "core/base/notice.h"
#include "datasets/common/names.h"
#include "datasets/common/scan.h"
#include "datasets/common/targets.h"

// Single letters are left alone, since a and A may well be two classes.
static bool note_near_twins(const Source *source, const Names *classes) {
    Pool pool = {0};
    Dictionary seen = {0};
    int *owners = POOL_NEW(&pool, int, classes->count);
    bool ok = owners != NULL;
    for (int i = 0, twin = -1; ok && twin < 0 && i < classes->count; i++) {
        char *plain = pool_text(&pool, classes->names[i]);
        size_t length = plain ? strlen(plain) : 0;
        length -= length && plain[length - 1] == '.';
        for (size_t at = 0; at < length; at++)
            plain[at] = (char)tolower((unsigned char)plain[at]);
        twin = length > 1 ? dictionary_find(&seen, plain, length) : -1;
        if (twin >= 0)
            note("%s has both '%.100s' and '%.100s', which count as two classes", source->name,
                 classes->names[owners[twin]], classes->names[i]);
        owners[seen.count] = i;
        ok = plain && (length < 2 || twin >= 0 || dictionary_add(&pool, &seen, plain, length));
    }
    pool_free(&pool);
    return ok;
}

static bool sorted_classes(Pool *pool, const Source *source, const Names *own, Names *classes) {
    if (!names_sorted(pool, own, classes))
        return false;
    if (classes->count < 2)
        return refuse("every sample of %s has the class '%.100s', so there is nothing to learn", source->name,
                      classes->count ? classes->names[0] : "");
    return note_near_twins(source, classes);
}

static bool own_classes(Pool *pool, const Source *source, const Field *field, Names *classes) {
    if (field_has_boxes(field) && !source->published_classes) // one class is enough, beside the background
        return names_sorted(pool, &field->codec.names, classes) && note_near_twins(source, classes);
    if (field->dtype == DTYPE_I32 && !source->published_classes)
        return sorted_classes(pool, source, &field->codec.names, classes);
    *classes = source->published_classes ? *source->published_classes : field->codec.names;
    return classes->count || names_numbered(pool, field_width(field), classes);
}

bool classes_of_model(Pool *pool, const Source *source, int target, const Names *inherited, Names *classes) {
    const Field *field = schema_target(&source->schema, target);
    const bool may_inherit = inherited->count && field_numbers_classes(field);
    if (may_inherit && classes_map(pool, &(Split){.source = source}, target, inherited, "")) {
        *classes = *inherited;
        return true;
    }
    if ((may_inherit && error_last()->kind == ERROR_SYSTEM) || !own_classes(pool, source, field, classes))
        return false;
    if (inherited->count == classes->count && !names_equal(inherited, classes))
        note("the weights were trained on other classes than %s has, so their last layer starts out wrong; "
             "weights.skip can leave it out",
             source->name);
    return true;
}

bool classes_map(Pool *pool, Split *split, int target, const Names *model, const char *owner) {
    const Field *field = schema_target(&split->source->schema, target);
    const Names *own = &field->codec.names;
    if (!field_numbers_classes(field) || field->codec.kind != CODEC_CATEGORIES)
        return true;
    int32_t *map = POOL_NEW(pool, int32_t, own->count);
    Pool scratch = {0};
    NameIndex known = {.pool = &scratch, .has_noted = !*owner};
    bool ok = map && name_index_add_all(&known, model);
    for (int i = 0; ok && i < own->count; i++) {
        map[i] = *own->names[i] ? name_index_match(&known, own->names[i], split->source->name) : -1;
        ok = map[i] >= 0 || !*own->names[i] ||
             refuse_unknown_class(field_has_boxes(field) ? field->origin : split->source->name, own->names[i],
                                  model, owner);
    }
    pool_free(&scratch);
    split->class_maps[target] = map;
    return ok;
}

typedef struct {
    const Split *split;
    int target;
    double *totals, *present;
} Census;

static bool count_piece(void *context, const Piece *piece) {
    const Census *census = context;
    const Schema *schema = &census->split->source->schema;
    const Field *field = schema_target(schema, census->target);
    const int32_t *map = census->split->class_maps[census->target],
                  *classes = piece->fields[schema->inputs + census->target];
    const float *fractions = piece->fields[schema->inputs + census->target];
    const int64_t width = shape_count(field->shape);
    for (int64_t record = piece->records.begin, at = 0; record < piece->records.end; record++, at += width)
        for (int64_t i = 0; split_has(census->split, record) && i < width; i++)
            if (field->dtype == DTYPE_I32 && model_class(map, classes[at + i]) >= 0) {
                census->totals[model_class(map, classes[at + i])]++;
                census->present[0]++;
            } else if (field->dtype != DTYPE_I32 && !isnan(fractions[at + i])) {
                census->totals[i] += fractions[at + i];
                census->present[i]++;
            }
    return true;
}

static bool count_boxes(void *context, const Piece *piece) {
    const Census *census = context;
    const Schema *schema = &census->split->source->schema;
    const int rows = schema_target(schema, census->target)->shape.dims[1];
    const float *box = piece->fields[schema->inputs + census->target];
    for (int64_t record = piece->records.begin; record < piece->records.end; record++)
        for (int row = 0; row < rows; row++, box += BOX_VALUES)
            if (split_has(census->split, record) && box_is_object(box)) {
                census->totals[model_class(census->split->class_maps[census->target],
                                           (int32_t)box[BOX_CLASS])]++;
                census->present[0]++;
            }
    return true;
}

bool classes_count(const Split *split, int target, int classes, double *totals, double *present) {
    const Schema *schema = &split->source->schema;
    const Field *field = schema_target(schema, target);
    if (!scan_source(split->source, only_field(schema->inputs + target),
                     field_has_boxes(field) ? count_boxes : count_piece,
                     &(Census){split, target, totals, present}))
        return false;
    for (int k = 1; field_numbers_classes(field) && k < classes; k++)
        present[k] = present[0];
    return true;
}
