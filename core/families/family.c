#include "core/families/family.h"

#include <string.h>

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/config/config.h"
#include "core/layers/model_config.h"

const char *const family_task_names[] = {"text-classification", "text-generation", "image-classification",
                                         NULL};

static bool read_map(const Option *option, Node *node, void *value) {
    return node->kind == NODE_MAP
               ? read_node(option, node, value)
               : node_refuse(node, "expected a map, but found %s", node_describe(node).text);
}

static const Option task_options[] = {
    {"class", read_text, offsetof(FamilyTask, class_name), .required = true},
    {OPTION(FamilyTask, model, read_node), .required = true},
    {OPTION(FamilyTask, head, read_text)},
    {OPTION(FamilyTask, optional, read_text_list)},
    {0},
};

static bool read_tasks(const Option *option, Node *node, void *value) {
    Option rows[TASK_COUNT + 1] = {0};
    for (int task = 0; task < TASK_COUNT; task++)
        rows[task] = (Option){family_task_names[task], read_section, (size_t)task * sizeof(FamilyTask),
                              .fields = option->fields};
    return options_read(rows, node, value);
}

static const Option setting_options[] = {
    {"default", read_node, offsetof(FamilySetting, fallback)},
    {OPTION(FamilySetting, keys, read_text_list)},
    {OPTION(FamilySetting, product, read_text_list)},
    {OPTION(FamilySetting, choices, read_map)},
    {0},
};

static const Option rule_options[] = {
    {OPTION(TensorRule, from, read_text_list)},
    {OPTION(TensorRule, shares, read_text_list)},
    {OPTION(TensorRule, formerly, read_text)},
    {OPTION(TensorRule, transpose, read_bool)},
    {OPTION(TensorRule, leading_axes, read_int), .max = 3},
    {OPTION(TensorRule, resample, read_bool)},
    {0},
};

static const Option family_options[] = {
    {OPTION(Family, prefix, read_text), .required = true},
    {OPTION(Family, settings, read_map), "{}"},
    {OPTION(Family, requires, read_map), "{}"},
    {OPTION(Family, vars, read_map), "{}"},
    {OPTION(Family, blocks, read_map), "{}"},
    {OPTION(Family, tasks, read_tasks), .required = true, .fields = task_options},
    {OPTION(Family, tensors, read_map), "{}"},
    {OPTION(Family, unused, read_text_list), "[]"},
    {OPTION(Family, exported, read_map), "{}"},
    {OPTION(Family, longest_text, read_text)},
    {0},
};

static bool read_rule(Node *node, TensorRule *rule) {
    if (!options_read(rule_options, node, rule))
        return false;
    const int parts = rule->from ? rule->from->count : 1;
    if (parts < 1 || (rule->shares && rule->shares->count != parts))
        return node_refuse(node, "needs at least one name in from, and a share for each");
    return parts == 1 || !(rule->formerly || rule->resample) ||
           node_refuse(node, "formerly and resample are for a tensor in one part");
}

bool family_read(Node *root, Family *family) {
    Pool *pool = root->document->pool;
    *family = (Family){0};
    if (!options_read(family_options, root, family) || !blocks_read(family->blocks))
        return false;
    family->setting_of = POOL_NEW(pool, FamilySetting, family->settings->count);
    family->rule_of = POOL_NEW(pool, TensorRule, family->tensors->count);
    bool ok = family->setting_of && family->rule_of;
    for (int i = 0; ok && i < family->settings->count; i++)
        ok = options_read(setting_options, family->settings->items[i], &family->setting_of[i]);
    for (int i = 0; ok && i < family->tensors->count; i++)
        ok = read_rule(family->tensors->items[i], &family->rule_of[i]);
    return ok;
}

Node *family_load(Pool *pool, const char *shipped, const char *model_type) {
    const char *folder = path_join(pool, shipped ? shipped : "configs", "families"), *path = NULL;
    Suggestion known = {.given = ""};
    Names paths = {0};
    if (!folder || (path_is_folder(folder) && !config_list(pool, folder, strcmp, &paths)))
        return NULL;
    for (int i = 0; i < paths.count; i++) {
        const char *stem = path_stem(pool, paths.names[i]);
        if (!stem)
            return NULL;
        if (strcmp(stem, model_type) == 0)
            path = paths.names[i];
        suggestion_offer(&known, stem);
    }
    if (!path)
        refuse("model: auto does not know the model_type '%.100s'; it knows %s", model_type,
               known.count ? known.all : "none, since the shipped configs are missing");
    Node *root = path ? config_load(pool, path, shipped) : NULL;
    if (root)
        node_remove(root, "name");
    return root;
}
