#include "core/config/option.h"

#include <string.h>

#include "core/base/text.h"
#include "core/config/yaml.h"

static const Option no_options[] = {{0}};

static const Option *rows_of(const OptionGroup *group) {
    return group->options ? group->options : no_options;
}

// The choice that the table's first row read; it decides which of the later rows apply.
static int variant_of(const OptionGroup *group) {
    return *(const int *)((const char *)group->target + group->options->offset);
}

static bool applies(const OptionGroup *group, const Option *option) {
    return !option->only || option->only & ONLY(variant_of(group));
}

// With `any_variant`, a key passes if some choice of `type` would take it.
static bool check_key(const OptionGroup *groups, int count, const Node *item, bool any_variant) {
    const OptionGroup *owner = NULL;
    for (const OptionGroup *group = groups; group < groups + count; group++)
        for (const Option *option = rows_of(group); option->name; option++)
            if (strcmp(option->name, item->key) == 0) {
                if (any_variant || applies(group, option))
                    return true;
                owner = group;
            }
    if (owner)
        return node_refuse(item, "%s has no such option", owner->options->choices[variant_of(owner)]);
    Suggestion suggestion = {.given = item->key};
    for (const OptionGroup *group = groups; group < groups + count; group++)
        for (const Option *option = rows_of(group); option->name; option++)
            if (option == group->options || strcmp(option->name, option[-1].name) != 0)
                suggestion_offer(&suggestion, option->name);
    node_refuse(item, "unknown key");
    for (const Option *section = rows_of(groups); section->name; section++)
        for (const Option *field = section->fields; field && field->name; field++)
            if (strcmp(field->name, item->key) == 0) {
                error_append("; did you mean '%s.%s'?", section->name, field->name);
                return false;
            }
    return suggestion_append(&suggestion);
}

static bool check_keys(const OptionGroup *groups, int count, const Node *map, bool any_variant) {
    for (int i = 0; i < map->count; i++)
        if (!check_key(groups, count, map->items[i], any_variant))
            return false;
    return true;
}

static Node *default_node(const Option *option, const Node *map) {
    bool is_collection = strchr("[{", option->fallback[0]);
    Node *node = is_collection ? yaml_read(*map->document, option->fallback, strlen(option->fallback))
                               : node_scalar(map, option->fallback);
    if (node) {
        node->line = map->line;
        node->is_default = true;
    }
    return node;
}

// Reads one option from the keys that were `given`, and adds it to `map`. `key:` asks for the default, but
// `key=null` is text to a key that takes text.
static bool read_option(const Option *option, const Node *given, Node *map, void *target) {
    Node *node = node_get(given, option->name);
    if (node && node->kind == NODE_NULL && !(option->read == read_text && node->typed))

        node = NULL;
    if (!node && option->required)
        return node_refuse(map, "'%s' is missing: %s", option->name, option->help);
    if (!node && !option->fallback)
        return true;
    return node_append(map, option->name, node = node ? node : default_node(option, map)) &&
           option->read(option, node, (char *)target + option->offset);
}

bool options_read_groups(const OptionGroup *groups, int count, Node *node) {
    const char *first = rows_of(groups)->name;
    if (node->kind == NODE_NULL)
        node->kind = NODE_MAP;
    if (node->kind != NODE_MAP && !first)
        return node_refuse(node, "takes no value, but found %s", node_describe(node).text);
    if ((node->kind != NODE_MAP && !node_wrap(node, first)) || !check_keys(groups, count, node, true))
        return false;
    const Node given = *node;
    node->items = NULL; // rebuilt in the order of the tables
    node->count = 0;
    for (const OptionGroup *group = groups; group < groups + count; group++)
        for (const Option *option = rows_of(group); option->name; option++)
            if (applies(group, option) && !read_option(option, &given, node, group->target))
                return false;
    return check_keys(groups, count, &given, false);
}

bool options_read(const Option *options, Node *node, void *target) {
    return options_read_groups(&(OptionGroup){options, target}, 1, node);
}

bool read_section(const Option *option, Node *node, void *value) {
    return options_read(option->fields, node, value);
}

bool read_section_or_off(const Option *option, Node *node, void *value) {
    return node_is_off(node) || read_section(option, node, value);
}
