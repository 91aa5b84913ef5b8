#include "cmd/judge/chosen_split.h"

#include <string.h>

#include "cmd/trained.h"
#include "core/base/notice.h"
#include "core/base/path.h"

static bool is_at(const DataPlace *place, const char *path) {
    return place->path && (strcmp(place->path, path) == 0 || path_is_same(place->path, path));
}

// The key of the masks or boxes, of which one lot may serve all photos; or NULL.
static const char *shared_targets(const Node *section) {
    return node_get(section, "masks") ? "masks" : node_get(section, "boxes") ? "boxes" : NULL;
}

// Targets that the config has in files of their own are those of the training data.
static bool has_own_targets(const Node *section) {
    const Node *targets = node_get(section, shared_targets(section) ? shared_targets(section) : "labels");
    targets = targets && targets->kind == NODE_MAP ? targets->items[0] : targets;
    return !targets || !targets->is_path || targets->document->is_argument;
}

// DATA is scored whole, as the test split. In a published set's folder, --split train picks the other files.
// Only a list that is given with it picks from it.
static bool use_given_data(DataSettings *data, SplitName name, const Invocation *invocation) {
    const char *path = path_resolve(invocation->pool, NULL, invocation->operands[1]);
    if (!path)
        return false;
    const char *shared = shared_targets(data->node);
    const Node *list = node_get(data->node, "list");
    const bool is_trained_on = is_at(&data->train, path),
               keeps_section = list ? list->document->is_argument : is_trained_on,
               lacks_targets = !has_own_targets(data->node) && !is_trained_on;
    if (lacks_targets && (is_at(&data->test, path) || is_at(&data->val.place, path)))
        data->test = is_at(&data->test, path) ? data->test : data->val.place;
    else
        data->test = (DataPlace){.path = path,
                                 .section = keeps_section ? data->node : NULL,
                                 .options = data->train.options,
                                 .official_test = name == SPLIT_TEST};
    if (lacks_targets && shared && data->test.path == path)
        note("the %s of %s are looked for among the training %s; if it has its own, add data.%s=DIR", shared,
             invocation->operands[1], shared, shared);
    data->has_test = true;
    return name != SPLIT_VAL || refuse("DATA is scored whole, so it has no validation "
                                       "split; for data that has moved, use data.path=%s",
                                       invocation->operands[1]);
}

// The keys of the training files say nothing of a split that has files of its own.
static void note_training_keys(const DataSettings *data, const DataPlace *scored, const char *split) {
    static const char *const keys[] = {"path", "list", "boxes", "masks", "labels"};
    enum { FIRST_INHERITED = 2 }; // a split that lacks one of these takes the training data's
    for (int i = 0; scored->section && scored->section != data->node && i < COUNT_OF(keys); i++) {
        const Node *given = node_get(data->node, keys[i]);
        if (given && given->document->is_argument &&
            (i < FIRST_INHERITED || node_get(scored->section, keys[i])))
            note("data.%s is for the training data, so it changes nothing in the %s split; to score other "
                 "data, give its path after the checkpoint",
                 keys[i], split);
    }
}

static bool read_name(const char *asked, SplitName *name) {
    for (int i = 0; asked && strcmp(asked, split_names[*name]) != 0; i++) {
        if (!split_names[i])
            return refuse("--split: expected train, val or test, but found '%.100s'", asked);
        *name = (SplitName)i;
    }
    return true;
}

static bool note_other_data(const Job *job, const Checkpoint *checkpoint, const Split *split) {
    bool same = true;
    if (job->data.dataset.fingerprint && !trained_is_resized(job, checkpoint) &&
        !data_matches(&job->data, checkpoint->fingerprint, &same))
        return false;
    if (!same)
        note("%s is not the data that the model was trained on, so this split is not the run's",
             split->source->name);
    return true;
}

bool split_choose(ChosenSplit *chosen, Job *job, const Checkpoint *checkpoint, const Invocation *invocation,
                  const char *asked) {
    DataSettings *data = &job->data_settings;
    const bool is_given = invocation->operand_count > 1;
    *chosen = (ChosenSplit){.name = is_given || data->has_test ? SPLIT_TEST : SPLIT_VAL};
    if (!read_name(asked, &chosen->name))
        return false;
    for (int i = 0; !is_given && i < invocation->override_count; i++)
        if (override_sets_any(invocation->overrides[i], SPLIT_KEYS))
            note("with '%s' the splits are not the run's, so validation may include samples that it trained "
                 "on",
                 invocation->overrides[i]);
    if (!is_given && chosen->name != SPLIT_TRAIN)
        note_training_keys(data, chosen->name == SPLIT_VAL ? &data->val.place : &data->test,
                           split_names[chosen->name]);
    if (is_given && !use_given_data(data, chosen->name, invocation))
        return false;
    chosen->split = data_open_split(&job->data, is_given ? SPLIT_TEST : chosen->name);
    if (!chosen->split)
        return false;
    if (checkpoint->folds && !is_given && chosen->name != SPLIT_TEST)
        chosen->split = &job->data.fitted;
    chosen->is_out_of_fold = checkpoint->folds && chosen->name == SPLIT_VAL;
    job->copies = chosen->is_out_of_fold ? 0 : job->copies;
    return note_other_data(job, checkpoint, chosen->split);
}
