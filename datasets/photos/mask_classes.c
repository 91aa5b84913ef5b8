#include "datasets/photos/mask_classes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/notice.h"
#include "datasets/common/names.h"

enum { MOST_ENTRIES = 1 << 18, LOOK = MASK_RGB | MASK_TRANSPARENT };

bool legend_add(Legend *legend, const LegendEntry *entry, const char *folder) {
    const char *key = (const char *)&entry->value;
    int place = dictionary_find(&legend->places, key, sizeof entry->value), count = legend->places.count;
    if (place < 0)
        return (count < MOST_ENTRIES || refuse("the masks in %s have over %s colours, as photos do", folder,
                                               format_count(MOST_ENTRIES).text)) &&
               POOL_APPEND(legend->pool, legend->entries, count, *entry) &&
               dictionary_add(legend->pool, &legend->places, key, sizeof entry->value);
    coverage_add(&legend->entries[place].coverage, &entry->coverage);
    return true;
}

// How values get their names.
typedef struct {
    bool in_colours;      // #rrggbb
    int look_bits;        // where greys go by how bright they look, the depth that they are named at
    bool has_transparent; // as a class
    Names palette;        // which gives colours their indices
    bool matches_greys;   // to the palette too
} Reading;

typedef struct {
    Pool scratch;
    Legend *legend;
    const MaskRules *rules;
    int count;                   // of entries
    bool has_colours, has_tints; // outside a palette, and anywhere
    Reading reading;
} Classifier;

static MaskValue value_at(const Classifier *classifier, int place) {
    return classifier->legend->entries[place].value;
}

static int find_in_palette(const Names *palette, MaskValue value) {
    const ShortText colour = colour_name(value.colour);
    if (value.kind == MASK_INDEX && value.value < palette->count &&
        !strcmp(palette->names[value.value], colour.text))
        return value.value;
    for (int i = 0; i < palette->count; i++)
        if (strcmp(palette->names[i], colour.text) == 0)
            return i;
    return -1;
}

static ShortText name_value(const Reading *reading, MaskValue value) {
    const bool has_colour = !(value.colour & MASK_NO_COLOUR),
               by_look = reading->in_colours || reading->look_bits;
    const int index =
        value.kind != MASK_GREY || reading->matches_greys ? find_in_palette(&reading->palette, value) : -1;
    if (index >= 0)
        return format_short("%d", index);
    if (value.colour & MASK_TRANSPARENT && reading->has_transparent && (by_look || value.kind != MASK_INDEX))
        return colour_name(value.colour);
    if ((reading->in_colours && has_colour) || value.kind == MASK_COLOUR)
        return colour_name(value.colour & MASK_RGB);
    const int scaled = (int)(value.colour & 0xff) * ((1 << reading->look_bits) - 1);
    return format_short("%d", by_look && has_colour && colour_is_grey(value.colour) && scaled % UINT8_MAX == 0
                                  ? scaled / UINT8_MAX
                                  : value.value);
}

static bool add_key(Pool *pool, Dictionary *keys, uint64_t key) {
    return dictionary_intern(pool, keys, (const char *)&key, sizeof key) >= 0;
}

typedef struct {
    bool moves;     // one colour has several values
    bool recolours; // one value has several colours
    bool colours_are_fewer;
} Conflict;

// Values of 16 bits say nothing by their look, unless all of them are 8-bit greys scaled up.
static bool find_conflict(Classifier *classifier, bool only_indices, Conflict *conflict) {
    Pool *pool = &classifier->scratch;
    Dictionary values = {0}, colours = {0}, pairs = {0};
    bool skips_deep = false;
    for (int i = 0; i < classifier->count; i++)
        skips_deep |= (value_at(classifier, i).colour & MASK_NO_COLOUR) != 0;
    for (int i = 0; i < classifier->count; i++) {
        const MaskValue value = value_at(classifier, i);
        const uint64_t look = value.colour & (value.kind == MASK_INDEX ? LOOK : MASK_RGB),
                       pair = (uint64_t)value.value << 32 | look;
        if ((only_indices && value.kind != MASK_INDEX) || (skips_deep && value.bits > 8))
            continue;
        if (!add_key(pool, &values, value.value) || !add_key(pool, &pairs, pair) ||
            !add_key(pool, &colours, value.colour & MASK_SHARED_COLOUR ? pair : look))
            return false;
    }
    *conflict = (Conflict){.moves = pairs.count > colours.count,
                           .recolours = pairs.count > values.count,
                           .colours_are_fewer = colours.count <= values.count};
    return true;
}

// Transparent pixels go by the colour under them, where that is one that nothing else has.
static bool needs_transparent_class(const Classifier *classifier) {
    int64_t hidden = -1;
    for (int i = 0; i < classifier->count && hidden < 0; i++)
        hidden = value_at(classifier, i).colour & MASK_TRANSPARENT
                     ? (int64_t)(value_at(classifier, i).colour & MASK_RGB)
                     : -1;
    for (int i = 0; i < classifier->count && hidden >= 0; i++) {
        const uint32_t colour = value_at(classifier, i).colour;
        if (((colour & MASK_RGB) == hidden) != ((colour & MASK_TRANSPARENT) != 0))
            return true;
    }
    return false;
}

static bool lists_colours(const Names *classes) {
    for (int i = 0; i < classes->count; i++)
        if (classes->names[i][0] == '#')
            return true;
    return false;
}

static bool is_ignored(const MaskRules *rules, const char *name) {
    return rules->ignored && strcmp(rules->ignored, name) == 0;
}

// Whether the reading gives only such classes.
static bool check_fit(Classifier *classifier, const Reading *reading, const Names *classes, bool *fits) {
    NameIndex index = {.pool = &classifier->scratch};
    *fits = classes->count > 0;
    if (!name_index_add_all(&index, classes))
        return false;
    for (int i = 0; *fits && i < classifier->count; i++) {
        const ShortText name = name_value(reading, value_at(classifier, i));
        *fits = is_ignored(classifier->rules, name.text) || name_index_find(&index, name.text) >= 0;
    }
    return true;
}

static bool choose_by_conflict(Classifier *classifier) {
    Conflict indices, all;
    if (!find_conflict(classifier, true, &indices) || !find_conflict(classifier, false, &all))
        return false;
    const bool by_look = indices.moves || (all.moves && all.colours_are_fewer);
    classifier->reading.in_colours = by_look && classifier->has_tints;
    classifier->reading.look_bits = by_look ? 8 : 0;
    if (all.moves || all.recolours)
        note("the masks in %s differ in their palettes or bit depths, and are compared by %s; set "
             "data.mask_classes to colours to go by how they look, or to values for the numbers that they "
             "hold",
             classifier->rules->folder, by_look ? "how they look" : "the numbers that they hold");
    return true;
}

static bool choose_for_training(Classifier *classifier) {
    const MaskRules *rules = classifier->rules;
    classifier->reading =
        (Reading){.in_colours = rules->meaning == MASKS_BY_COLOUR ||
                                (rules->meaning == MASKS_AUTO &&
                                 (classifier->has_colours || lists_colours(&rules->listed))),
                  .has_transparent = needs_transparent_class(classifier)};
    return rules->meaning != MASKS_AUTO || classifier->reading.in_colours || choose_by_conflict(classifier);
}

static void note_other_palette(const Classifier *classifier) {
    const Names *palette = &classifier->reading.palette;
    for (int i = 0; palette->count && i < classifier->count; i++) {
        const MaskValue value = value_at(classifier, i);
        if (value.kind != MASK_INDEX || find_in_palette(palette, value) == value.value ||
            value.value >= palette->count || !*palette->names[value.value])
            continue;
        note("the masks in %s have another palette than the training masks, and are matched by colour where "
             "those have it; set data.mask_classes=values to go by the indices",
             classifier->rules->folder);
        return;
    }
}

static bool choose_like_training(Classifier *classifier) {
    const MaskRules *rules = classifier->rules;
    const Codec *known = rules->known;
    Reading *reading = &classifier->reading;
    *reading = (Reading){.in_colours = lists_colours(&known->names)};
    for (int i = 0; i < known->names.count; i++)
        reading->has_transparent |= strcmp(known->names.names[i], TRANSPARENT_CLASS) == 0;
    if (reading->in_colours || rules->meaning == MASKS_BY_VALUE)
        return true;
    reading->palette = known->mask.palette;
    reading->matches_greys = classifier->has_colours;
    note_other_palette(classifier);
    const Reading by_look = {.look_bits = known->mask.bits,
                             .has_transparent = reading->has_transparent,
                             .palette = reading->palette,
                             .matches_greys = true};
    bool values_fit = false, looks_fit = false;
    if (!check_fit(classifier, reading, &known->names, &values_fit) ||
        !check_fit(classifier, &by_look, &known->names, &looks_fit))
        return false;
    *reading = looks_fit && !values_fit ? by_look : *reading;
    return true;
}

static bool describe_form(Classifier *classifier, MaskForm *form) {
    enum { INDICES = 256 };
    const Reading *reading = &classifier->reading;
    Pool *pool = classifier->legend->pool;
    Conflict conflict;
    *form = (MaskForm){.bits = reading->in_colours ? 8 : reading->look_bits};
    if (form->bits)
        return true;
    const char **colours = POOL_NEW(pool, const char *, INDICES);
    if (!colours || !find_conflict(classifier, true, &conflict))
        return false;
    for (int i = 0; i < INDICES; i++)
        colours[i] = "";
    for (int i = 0; i < classifier->count; i++) {
        const MaskValue value = value_at(classifier, i);
        form->bits = (int)max64(form->bits, value.bits);
        if (value.kind != MASK_INDEX || conflict.recolours)
            continue;
        form->palette = (Names){.names = colours, .count = (int)max64(form->palette.count, value.value + 1)};
        colours[value.value] = pool_text(pool, colour_name(value.colour).text);
        if (!colours[value.value])
            return false;
    }
    return true;
}

// A number counts as a grey, and transparency lies far from everything.
static void locate(const char *name, double point[4]) {
    uint32_t colour = 0;
    const bool is_colour = colour_from_name(name, &colour);
    for (int i = 0; i < 3; i++)
        point[i] = is_colour ? (double)(colour >> 8 * i & 0xff) : strtod(name, NULL);
    point[3] = is_colour && colour & MASK_TRANSPARENT ? 1e6 : 0;
}

static const char *nearest_name(const Names *names, const double (*points)[4], const char *name) {
    double own[4], least = INFINITY;
    const char *nearest = name;
    locate(name, own);
    for (int i = 0; i < names->count; i++) {
        double distance = 0;
        for (int axis = 0; axis < 4; axis++)
            distance += (own[axis] - points[i][axis]) * (own[axis] - points[i][axis]);
        nearest = distance < least ? names->names[i] : nearest;
        least = fmin(least, distance);
    }
    return nearest;
}

typedef struct {
    ShortText name; // empty where the entry is ignored
    int entry;
} Named;

// Numbers come first, in their order.
static int by_name(const void *a, const void *b) {
    const char *one = ((const Named *)a)->name.text, *other = ((const Named *)b)->name.text;
    return strlen(one) != strlen(other) ? (int)strlen(one) - (int)strlen(other) : strcmp(one, other);
}

static bool name_entries(Classifier *classifier, Named *named) {
    const MaskRules *rules = classifier->rules;
    NameIndex listed = {.pool = &classifier->scratch};
    double(*points)[4] = pool_alloc(&classifier->scratch, (size_t)rules->listed.count + 1, sizeof *points);
    if (!points || !name_index_add_all(&listed, &rules->listed) ||
        (rules->ignored && !name_index_add(&listed, rules->ignored)))
        return false;
    for (int i = 0; i < listed.list.count; i++)
        locate(listed.list.names[i], points[i]);
    for (int i = 0; i < classifier->count; i++) {
        const ShortText own = name_value(&classifier->reading, value_at(classifier, i));
        const char *name = own.text;
        if (rules->unlisted != UNLISTED_ERROR && name_index_find(&listed, name) < 0)
            name = rules->unlisted == UNLISTED_IGNORE
                       ? ""
                       : nearest_name(&listed.list, (const double(*)[4])points, name);
        named[i] = (Named){.name = format_short("%s", is_ignored(rules, name) ? "" : name), .entry = i};
    }
    return true;
}

static bool number_classes(Classifier *classifier, Names *classes) {
    Legend *legend = classifier->legend;
    Named *named = POOL_NEW(&classifier->scratch, Named, classifier->count);
    legend->classes = POOL_NEW(legend->pool, int32_t, classifier->count);
    if (!named || !legend->classes || !name_entries(classifier, named))
        return false;
    qsort(named, (size_t)classifier->count, sizeof *named, by_name);
    for (int i = 0; i < classifier->count; i++) {
        if (*named[i].name.text && (!i || by_name(&named[i - 1], &named[i]))) {
            const char *name = pool_text(legend->pool, named[i].name.text);
            if (!name || !POOL_APPEND(legend->pool, classes->names, classes->count, name))
                return false;
        }
        legend->classes[named[i].entry] = classes->count - 1;
    }
    return true;
}

static bool check_rules(const Classifier *classifier) {
    const MaskRules *rules = classifier->rules;
    const bool in_colours = classifier->reading.in_colours;
    if (rules->unlisted != UNLISTED_ERROR && !rules->listed.count)
        return refuse("data.unlisted needs data.classes, the list of the masks' values that are classes");
    if (!rules->ignored ||
        (strcmp(rules->ignored, TRANSPARENT_CLASS) == 0 && classifier->reading.has_transparent))
        return true;
    return (in_colours ? *rules->ignored == '#' : strspn(rules->ignored, "0123456789") > 0) ||
           refuse("data.ignore is %s, but the classes of the masks in %s are %s", rules->ignored,
                  rules->folder,
                  in_colours ? "colours, such as '#ffffff'; to go by numbers, set data.mask_classes=values"
                             : "numbers, such as 255");
}

bool legend_classify(Legend *legend, const MaskRules *rules, Codec *codec) {
    Classifier classifier = {.legend = legend, .rules = rules, .count = legend->places.count};
    Reading *reading = &classifier.reading;
    for (int i = 0; i < classifier.count; i++) {
        classifier.has_colours |= value_at(&classifier, i).kind == MASK_COLOUR;
        classifier.has_tints |= !colour_is_grey(value_at(&classifier, i).colour);
    }
    bool ok = rules->as_released || (rules->known ? choose_like_training : choose_for_training)(&classifier);
    reading->has_transparent |= is_ignored(rules, TRANSPARENT_CLASS);
    for (int i = 0; i < rules->listed.count; i++)
        reading->has_transparent |= strcmp(rules->listed.names[i], TRANSPARENT_CLASS) == 0;
    ok = ok && check_rules(&classifier) && number_classes(&classifier, &codec->names) &&
         (rules->as_released || describe_form(&classifier, &codec->mask));
    legend->is_by_value = true;
    for (int i = 0; i < classifier.count; i++) {
        const MaskValue value = value_at(&classifier, i);
        legend->is_by_value &=
            strcmp(name_value(reading, value).text, format_short("%d", value.value).text) == 0;
    }
    pool_free(&classifier.scratch);
    return ok;
}
