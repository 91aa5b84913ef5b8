// Notes on what a set of photos loses in conversion. Each names the key that settles it.
#pragma once

#include "core/base/json.h"
#include "datasets/photos/conversion.h"

// A zeroed one is empty.
typedef struct {
    int64_t photos, counts[TRAIT_COUNT];
    int64_t examples[TRAIT_COUNT]; // the number of the first photo with each
    float low, high;               // of all deep photos
} TraitTally;

void tally_add(TraitTally *tally, const Traits *traits, int64_t number);

json_t *tally_to_json(const TraitTally *tally);
TraitTally tally_from_json(const json_t *from);

// `examples` are the paths of the tally's.
void tally_note(const TraitTally *tally, const Conversion *conversion, const char *const *examples);
