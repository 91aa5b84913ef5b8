#include "datasets/survey.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/base/number.h"
#include "datasets/scan.h"

typedef struct {
    Hash inputs, targets; // apart, so that the size of a piece does not matter
    Split *split;
    Problems *problems;
} Survey;

// Deals with a sample that cannot be trained on. `problem` goes on from "sample N".
static bool reject(Survey *survey, const char *file, int64_t record, const char *problem) {
    Split *split = survey->split;
    if (!split_has(split, record))
        return true;
    split->members[record / 64] &= ~((uint64_t)1 << record % 64);
    split->count--;
    refuse("%s: sample %" PRId64 " %s (counting from 0)", file, record, problem);
    return problems_add(survey->problems);
}

static bool check_finite(Survey *survey, const char *file, Range records, const float *values, int64_t width,
                         const char *what) {
    if (first_not_finite(values, (records.end - records.begin) * width) < 0)
        return true;
    for (int64_t record = records.begin; record < records.end; record++, values += width) {
        char problem[80];
        int64_t place = first_not_finite(values, width);
        snprintf(problem, sizeof problem, "has NaN or infinity at %s %" PRId64, what, place);
        if (place >= 0 && !reject(survey, file, record, problem))
            return false;
    }
    return true;
}

static bool check_labels(Survey *survey, Range records, const int32_t *classes) {
    const Source *source = survey->split->source;
    for (int64_t record = records.begin; record < records.end; record++)
        if (!*source->classes.names[*classes++] &&
            !reject(survey, source->targets_name, record, "has a missing label (NaN, infinite or empty)"))
            return false;
    return true;
}

static bool visit(void *context, const Piece *piece) {
    Survey *survey = context;
    const Source *source = survey->split->source;
    const SampleFormat *format = &source->format;
    int64_t count = piece->records.end - piece->records.begin;
    hash_add(&survey->inputs, piece->inputs, (size_t)(count * input_bytes(format)));
    hash_add(&survey->targets, piece->targets, (size_t)(count * target_bytes(format)));
    if (format->dtype == DTYPE_F32 && !check_finite(survey, source->name, piece->records, piece->inputs,
                                                    shape_count(format->shape), "value"))
        return false;
    return format->targets ? check_finite(survey, source->targets_name, piece->records, piece->targets,
                                          format->targets, "target")
                           : check_labels(survey, piece->records, piece->targets);
}

bool survey(Split *split, Problems *problems, Hash *fingerprint) {
    const Source *source = split->source;
    Survey state = {.split = split, problems};
    hash_start(&state.inputs);
    hash_start(&state.targets);
    if (!source->digest && !scan_source(source, SCAN_INPUTS | SCAN_TARGETS, visit, &state))
        return false;
    uint64_t parts[] = {source->digest ? source->digest : hash_value(&state.inputs),
                        hash_value(&state.targets)};
    hash_add(fingerprint, parts, sizeof parts);
    if (!source->digest) // a table has no shape yet
        hash_add(fingerprint, source->format.shape.dims, (size_t)source->format.shape.rank * sizeof(int));
    for (int i = 0; i < source->classes.count; i++)
        hash_add(fingerprint, source->classes.names[i], strlen(source->classes.names[i]) + 1);
    return split->count > 0 || refuse("%s has no sample that is finite", source->name);
}
