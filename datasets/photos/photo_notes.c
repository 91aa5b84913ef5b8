#include "datasets/photos/photo_notes.h"

#include <math.h>
#include <stdio.h>

#include "core/base/json.h"
#include "core/base/notice.h"
#include "core/base/text.h"

void tally_add(TraitTally *tally, const Traits *traits, int64_t number) {
    if (traits->found >> TRAIT_DEEP & 1) {
        tally->low = tally->counts[TRAIT_DEEP] ? fminf(tally->low, traits->low) : traits->low;
        tally->high = tally->counts[TRAIT_DEEP] ? fmaxf(tally->high, traits->high) : traits->high;
    }
    tally->photos++;
    for (int trait = 0; trait < TRAIT_COUNT; trait++)
        if (traits->found >> trait & 1 && !tally->counts[trait]++)
            tally->examples[trait] = number;
}

json_t *tally_to_json(const TraitTally *tally) {
    json_t *traits = json_array();
    for (int trait = 0; trait < TRAIT_COUNT; trait++)
        traits = json_with_item(traits, json_pack("[I, I]", (json_int_t)tally->counts[trait],
                                                  (json_int_t)tally->examples[trait]));
    return json_pack("{s:I, s:f, s:f, s:o}", "photos", (json_int_t)tally->photos, "low", tally->low, "high",
                     tally->high, "traits", traits);
}

TraitTally tally_from_json(const json_t *from) {
    TraitTally tally = {.photos = json_integer_at(from, "photos"),
                        .low = (float)json_number_value(json_object_get(from, "low")),
                        .high = (float)json_number_value(json_object_get(from, "high"))};
    for (size_t trait = 0; trait < TRAIT_COUNT; trait++) {
        const json_t *pair = json_array_get(json_object_get(from, "traits"), trait);
        tally.counts[trait] = json_integer_value(json_array_get(pair, 0));
        tally.examples[trait] = json_integer_value(json_array_get(pair, 1));
    }
    return tally;
}

// Any large set has a few dark frames and panoramas.
static bool is_common(const TraitTally *tally, Trait trait, int64_t among) {
    return tally->counts[trait] && tally->counts[trait] * 10 >= among;
}

static void note_trait(const TraitTally *tally, Trait trait, const char *const *examples, const char *what) {
    if (tally->photos == 1)
        note("%s: %s", examples[trait], what);
    else
        note("%s of %s photos, such as %s: %s", format_count(tally->counts[trait]).text,
             format_count(tally->photos).text, examples[trait], what);
}

static void note_range(const TraitTally *tally, const Conversion *conversion, const char *const *examples) {
    char what[256];
    snprintf(what, sizeof what,
             "values of over 8 bits lose their contrast, since they do not fit %s; to keep it, set "
             "data.range=\"[%.7g,%.7g]\"",
             conversion_has_range(conversion) ? "data.range" : "the range of their format", tally->low,
             tally->high > tally->low ? tally->high : tally->low + 1);
    note_trait(tally, TRAIT_FLAT_RANGE, examples, what);
}

void tally_note(const TraitTally *tally, const Conversion *conversion, const char *const *examples) {
    if (tally->counts[TRAIT_TRANSPARENT] && conversion->background == BACKGROUND_AUTO)
        note_trait(tally, TRAIT_TRANSPARENT, examples,
                   "transparent parts are shown as white, or as black where all else is white; set "
                   "data.background to white, black or grey, or to none to drop alpha");
    if (is_common(tally, TRAIT_FLAT_RANGE, tally->counts[TRAIT_DEEP]))
        note_range(tally, conversion, examples);
    if (is_common(tally, TRAIT_FLAT_GREY, tally->photos))
        note_trait(tally, TRAIT_FLAT_GREY, examples,
                   "the colours look alike in grey; to keep them, train with data.channels=3");
    if (tally->counts[TRAIT_FRAMES] && conversion->frames == FRAMES_AUTO)
        note_trait(
            tally, TRAIT_FRAMES, examples,
            "only the first of several frames or pages is read; set data.frames to first to accept that, "
            "or to error");
    if (is_common(tally, TRAIT_LONG, tally->photos) && conversion->resize == RESIZE_AUTO)
        note_trait(
            tally, TRAIT_LONG, examples,
            "the centre crop keeps under half of so long a photo; train with data.resize=stretch to keep "
            "all of it, or set data.resize=crop to accept that");
    if (is_common(tally, TRAIT_FLAT_CROP, tally->photos))
        note_trait(tally, TRAIT_FLAT_CROP, examples,
                   conversion->resize == RESIZE_STRETCH
                       ? "resizing leaves nothing to see; train with a larger data.size"
                       : "resizing and cropping leave nothing to see; train with data.resize=stretch or a "
                         "larger data.size");
}
