// Which class each value or colour in a set of masks stands for.
#pragma once

#include "core/base/dictionary.h"
#include "core/data/codec.h"
#include "datasets/photos/mask.h"

typedef enum { MASKS_AUTO, MASKS_BY_VALUE, MASKS_BY_COLOUR } MaskMeaning;
typedef enum { UNLISTED_ERROR, UNLISTED_NEAREST, UNLISTED_IGNORE } Unlisted;

typedef struct {
    const char *folder;
    MaskMeaning meaning;
    Unlisted unlisted;
    const char *ignored; // a class's name, or NULL
    Names listed;        // the classes, where the config or the model has fixed them
    const Codec *known;  // the model's, once there is one
    bool as_released;    // the run began in release 0.1.0, which went by values alone
} MaskRules;

// The legends of all the masks, joined. Set `pool` in a zeroed one.
typedef struct {
    Pool *pool;
    Dictionary places;
    LegendEntry *entries;
    int32_t *classes; // of each entry; -1 where it is ignored
    bool is_by_value; // so nothing else in the masks matters
} Legend;

bool legend_add(Legend *legend, const LegendEntry *entry, const char *folder);

// Gives each entry a class, and the codec their names and the masks' form.
bool legend_classify(Legend *legend, const MaskRules *rules, Codec *codec);

// Of a value that was added. Safe on several threads at once.
static inline int32_t legend_class(const Legend *legend, const MaskValue *value) {
    const int place = dictionary_find(&legend->places, (const char *)value, sizeof *value);
    return place < 0 ? -1 : legend->classes[place];
}
