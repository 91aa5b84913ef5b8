#include "datasets/survey.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/notice.h"
#include "core/base/number.h"
#include "datasets/scan.h"

enum { NAMED_SKIPS = 5 };

typedef struct {
    Hash inputs, targets; // apart, so that the size of a piece does not matter
    Split *split;
    bool skip;
    int64_t skipped;
} Survey;

static bool check_finite(Survey *survey, Range records, const float *values, int64_t width,
                         const char *what) {
    Split *split = survey->split;
    if (first_not_finite(values, (records.end - records.begin) * width) < 0)
        return true;
    for (int64_t record = records.begin; record < records.end; record++, values += width) {
        int64_t place = first_not_finite(values, width);
        if (place < 0 || !split_has(split, record))
            continue;
        if (!survey->skip)
            return refuse("%s: sample %" PRId64 " has NaN or infinity at %s %" PRId64
                          " (both count from 0); correct it, or "
                          "leave such training samples out with data.on_error=skip",
                          split->source->name, record, what, place);
        if (survey->skipped++ < NAMED_SKIPS)
            note("%s: leaving out sample %" PRId64 ", which is not finite", split->source->name, record);
        split->members[record / 64] &= ~((uint64_t)1 << record % 64);
        split->count--;
    }
    return true;
}

static bool visit(void *context, const Piece *piece) {
    Survey *survey = context;
    const SampleFormat *format = &survey->split->source->format;
    int64_t count = piece->records.end - piece->records.begin;
    hash_add(&survey->inputs, piece->inputs, (size_t)(count * input_bytes(format)));
    hash_add(&survey->targets, piece->targets, (size_t)(count * target_bytes(format)));
    return (format->dtype != DTYPE_F32 ||
            check_finite(survey, piece->records, piece->inputs, shape_count(format->shape), "value")) &&
           (!format->targets ||
            check_finite(survey, piece->records, piece->targets, format->targets, "target"));
}

bool survey(Split *split, bool skip, Hash *fingerprint) {
    const Source *source = split->source;
    Survey state = {.split = split, .skip = skip};
    hash_start(&state.inputs);
    hash_start(&state.targets);
    if (!scan_source(source, SCAN_INPUTS | SCAN_TARGETS, visit, &state))
        return false;
    if (state.skipped)
        note("%s: %s of %s samples are left out", source->name, format_count(state.skipped).text,
             format_count(source->count).text);
    uint64_t parts[] = {hash_value(&state.inputs), hash_value(&state.targets)};
    hash_add(fingerprint, parts, sizeof parts);
    hash_add(fingerprint, source->format.shape.dims, (size_t)source->format.shape.rank * sizeof(int));
    for (int i = 0; i < source->classes.count; i++)
        hash_add(fingerprint, source->classes.names[i], strlen(source->classes.names[i]) + 1);
    return split->count > 0 || refuse("%s has no sample that is finite", source->name);
}
