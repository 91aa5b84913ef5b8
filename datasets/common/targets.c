#include "datasets/common/targets.h"

Field target_field(const TargetRequest *request, int width, const char *origin) {
    const bool is_class = is_one_class(request, width);
    return (Field){.shape = is_class ? (Shape)DIMS(1) : (Shape)DIMS(1, width),
                   .dtype = is_class ? DTYPE_I32 : DTYPE_F32,
                   .origin = origin,
                   .codec.kind = request->kind == TARGET_NUMBERS ? CODEC_NORMALISER : CODEC_CATEGORIES};
}

ShortText target_row_problem(const TargetRequest *request, const float *values, int width) {
    const double rounding = 0.021; // of fractions that were saved with two digits
    double sum = 0;
    for (int i = 0; i < width; i++) {
        if (isnan(values[i]) && request->may_be_missing && request->kind != TARGET_CLASS)
            continue;
        if (!isfinite(values[i]))
            return format_short("has NaN or infinity at target %d", i);
        if (request->kind != TARGET_NUMBERS && (values[i] < 0 || values[i] > 1))
            return format_short("has the target %g, which is not from 0 to 1", values[i]);
        sum += values[i];
    }
    return request->kind == TARGET_CLASS && fabs(sum - 1) > rounding
               ? format_short("has fractions that add up to %g, not 1", sum)
               : (ShortText){""};
}

const char *target_advice(const TargetRequest *request, bool is_missing) {
    if (is_missing)
        return request->may_be_missing
                   ? ""
                   : "; the loss's option missing: ignore lets a target count for nothing";
    if (request->kind == TARGET_CLASS)
        return "; divide counts by their sum, or set loss: binary_cross_entropy for several labels or loss: "
               "mse for numbers";
    return request->kind == TARGET_LABELS ? "; each label is a 1 or a 0" : "";
}

bool refuse_unknown_class(const char *path, const char *name, const Names *model, const char *owner) {
    Suggestion suggestion = {.given = name};
    for (int i = 0; i < model->count; i++)
        suggestion_offer(&suggestion, model->names[i]);
    return refuse("%s has the class '%.100s', which %s lacks; that has %s", path, name, owner,
                  suggestion.all);
}
