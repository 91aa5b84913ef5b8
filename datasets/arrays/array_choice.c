#include "datasets/arrays/array_choice.h"

#include <string.h>

#include "core/base/notice.h"
#include "core/base/path.h"

typedef struct {
    const SourceRequest *request;
    const Node *labels, *weight, *inputs; // those that belong to these samples; may be NULL
    Names members;                        // where `path` is an archive
    ArrayPlace targets[MOST_TARGETS];
} Choice;

static bool names_member(const Choice *choice, const Node *array) {
    return !array->is_path ||
           (npz_has(&choice->members, path_name(array->text)) && !path_exists(array->text));
}

// Other samples take over the names of the training data's arrays, but never its files.
static bool serves_other_samples(const Choice *choice, const Node *array) {
    if (!array->is_path)
        return choice->members.count > 0;
    return !choice->request->place.section && array->document->is_argument;
}

// The key, if it belongs to these samples.
static const Node *own_key(const Choice *choice, const Node *node) {
    const Node *section = choice->request->place.section;
    if (!node || (section && node_get(section, node->key) == node))
        return node;
    for (int i = 0; i < node->count; i++)
        if (!serves_other_samples(choice, node->items[i]))
            return NULL;
    return node->count || serves_other_samples(choice, node) ? node : NULL;
}

static ArrayPlace place_of(const Choice *choice, const Node *array) {
    if (!names_member(choice, array))
        return (ArrayPlace){.path = array->text};
    return (ArrayPlace){choice->request->place.path, array->is_path ? path_name(array->text) : array->text};
}

static bool is_taken(const Choice *choice, const char *member) {
    bool taken = choice->weight && strcmp(choice->weight->text, member) == 0;
    for (int i = 0; choice->inputs && i < choice->inputs->count; i++)
        taken |= strcmp(choice->inputs->items[i]->text, member) == 0;
    for (int i = 0; i < MOST_TARGETS; i++)
        taken |= choice->targets[i].member && strcmp(choice->targets[i].member, member) == 0;
    return taken;
}

// The archive's one array that has no use yet, or NULL.
static const char *member_left(const Choice *choice) {
    const char *found = NULL;
    int count = 0;
    for (int i = 0; i < choice->members.count; i++)
        if (!is_taken(choice, choice->members.names[i]) && !count++)
            found = choice->members.names[i];
    return count == 1 ? found : NULL;
}

static bool refuse_target(const Choice *choice, const TargetRequest *target) {
    const DataPlace *place = &choice->request->place;
    const Node *labels = choice->labels;
    const bool is_sole = takes_sole_target(choice->request->targets);
    if (!labels && !place->section && !choice->members.count)
        return refuse("%s needs its own labels; add data.labels=FILE", place->path);
    if (!labels && !choice->members.count)
        return node_refuse(place->section,
                           "'labels' is missing: the .npy file with a label or target for each sample");
    if (!labels && is_sole)
        return refuse("name the array to predict in %s with data.labels", place->path) ||
               npz_append_members(&choice->members);
    if (!target->names.count)
        return node_refuse(labels, "has several targets, so outputs must say which result predicts each");
    const char *name = target->names.names[0];
    if (!labels)
        return node_refuse(target->node, "has no target: there is no '%.100s' in %s", name, place->path) ||
               npz_append_members(&choice->members);
    if (labels->kind != NODE_MAP)
        return node_refuse(target->node,
                           "has no target: data.labels is one array, which goes by target: " SOLE_TARGET
                           "; for several, write labels: {%.100s: FILE, ...}",
                           name);
    Suggestion suggestion = {.given = name};
    for (int i = 0; i < labels->count; i++)
        suggestion_offer(&suggestion, labels->items[i]->key);
    return node_refuse(target->node, "has no target: data.labels has no '%.100s'", name) ||
           suggestion_append(&suggestion);
}

// The only target of a model needs no name, where the data leaves no doubt.
static bool choose_target(Choice *choice, int index) {
    const TargetRequest *target = &choice->request->targets->items[index];
    const char *name = request_name(target), *member = NULL;
    const bool is_sole = takes_sole_target(choice->request->targets);
    const Node *labels = choice->labels, *given = NULL;
    if (target->names.count > 1)
        return node_refuse(target->node, "an output predicts one array, but %d are listed",
                           target->names.count);
    if (labels && labels->kind == NODE_MAP)
        given = is_sole && labels->count == 1 ? labels->items[0] : node_get(labels, name);
    else if (is_sole || strcmp(name, SOLE_TARGET) == 0)
        given = labels;
    if (npz_has(&choice->members, name))
        member = name;
    else if (is_sole && !labels)
        member = npz_has(&choice->members, "y") ? "y" : member_left(choice);
    choice->targets[index] =
        given ? place_of(choice, given) : (ArrayPlace){choice->request->place.path, member};
    return given || member || refuse_target(choice, target);
}

static void note_unused_labels(const Choice *choice) {
    for (int entry = 0; choice->labels && entry < choice->labels->count; entry++) {
        const Node *array = choice->labels->items[entry];
        bool used = false;
        for (int i = 0; i < MOST_TARGETS; i++)
            used |= choice->targets[i].path == array->text || choice->targets[i].member == array->text;
        if (!used)
            note("'%.100s' in data.labels is the target of no output", array->key);
    }
}

// Other data has its inputs in the order of the model's.
static bool name_inputs(const Choice *choice, Schema *schema) {
    const Schema *known = choice->request->known;
    const Node *paths = choice->request->place.input_paths, *listed = paths ? paths : choice->inputs;
    if (known && (known->inputs > 1 ? paths || choice->members.count
                                    : !listed && npz_has(&choice->members, known->fields->name))) {
        for (; schema->inputs < known->inputs; schema->inputs++)
            schema->fields[schema->inputs].name = known->fields[schema->inputs].name;
        return true;
    }
    for (; listed && schema->inputs < listed->count; schema->inputs++) {
        const Node *item = listed->items[schema->inputs];
        schema->fields[schema->inputs].name = paths ? item->key : item->text;
    }
    if (!listed)
        schema->fields[schema->inputs++].name = choice->members.count ? member_left(choice) : SOLE_INPUT;
    return schema->fields->name ||
           refuse("list the model's inputs in %s with data.inputs", choice->request->place.path) ||
           npz_append_members(&choice->members);
}

static bool place_inputs(const Choice *choice, const Schema *schema, ArrayPlace *places) {
    const DataPlace *place = &choice->request->place;
    for (int i = 0; i < schema->inputs; i++) {
        const char *name = schema->fields[i].name;
        const Node *path = place->input_paths ? node_get(place->input_paths, name) : NULL;
        if (place->input_paths && !path)
            return node_refuse(place->input_paths, "lacks the input '%s', which the model takes", name);
        places[i] = path ? (ArrayPlace){.path = path->text} : (ArrayPlace){place->path, name};
    }
    return true;
}

bool arrays_choose(Pool *pool, const SourceRequest *request, Schema *schema, ArrayPlace places[MOST_FIELDS]) {
    const DataPlace *place = &request->place;
    const NpySettings *settings = place->options;
    const bool is_archive = !place->input_paths && is_npz(place->path);
    Choice choice = {.request = request,

                     .inputs = is_archive ? settings->inputs : NULL};
    if (settings->inputs && !is_archive && request->is_training)
        return node_refuse(settings->inputs, "lists arrays of an .npz archive, but data.path is none");
    if (is_archive && !npz_list(pool, place->path, &choice.members))
        return false;
    choice.labels = own_key(&choice, settings->labels);
    choice.weight = own_key(&choice, settings->weight);
    if (!request->is_training && choice.weight && !choice.weight->is_path &&
        !npz_has(&choice.members, choice.weight->text))
        choice.weight = NULL; // other data need not have weights
    for (int i = 0; i < request->targets->count; i++)
        if (!choose_target(&choice, i))
            return false;
    if (request->is_training && !request->known && !request->is_transient)
        note_unused_labels(&choice);
    *schema = (Schema){.targets = request->targets->count, .has_weight = choice.weight != NULL};
    if (!name_inputs(&choice, schema) || !place_inputs(&choice, schema, places))
        return false;
    memcpy(places + schema->inputs, choice.targets, (size_t)schema->targets * sizeof *places);
    if (choice.weight)
        places[schema_weight(schema)] = place_of(&choice, choice.weight);
    return true;
}
