#include "core/config/config.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/file.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "core/config/option.h"
#include "core/config/yaml.h"

// Bounds both a cycle of includes and one file included over and over.
enum { MOST_INCLUDES = 64 };

// `epochs` and `steps` are two ways to say one thing, so setting one takes the other away.
static void clear_other_length(Node *root, const char *key) {
    if (strcmp(key, "epochs") == 0)
        node_remove(root, "steps");
    else if (strcmp(key, "steps") == 0)
        node_remove(root, "epochs");
}

// A key such as `data.size` changes one option of a section, and keeps the others.
static bool set_option(Node *base, Node *item) {
    char *option = pool_text(base->document->pool, item->key);
    const char *name = strsep(&option, ".");
    if (!name)
        return false;
    Node *section = node_get(base, name);
    if (!section || section->kind != NODE_MAP)
        return node_refuse(item,
                           "changes an option of an included map, but %.100s is %s; write the whole of it",
                           name, section ? node_describe(section).text : "missing");
    return node_set(section, option, item);
}

static bool lay_over(Node *base, const Node *top) {
    for (int i = 0; i < top->count; i++)
        clear_other_length(base, top->items[i]->key);
    for (int i = 0; i < top->count; i++) {
        Node *item = top->items[i], *below = node_get(base, item->key);
        bool merges = (strcmp(item->key, "blocks") == 0 || strcmp(item->key, "vars") == 0) && below &&
                      below->kind == NODE_MAP && item->kind == NODE_MAP;
        for (int j = 0; merges && j < item->count; j++)
            if (!node_set(below, item->items[j]->key, item->items[j]))
                return false;
        if (!merges && !strchr(item->key, '.') && !node_set(base, item->key, item))
            return false;
    }
    for (int i = 0; i < top->count; i++)
        if (strchr(top->items[i]->key, '.') && !set_option(base, top->items[i]))
            return false;
    return true;
}

// What a config and its includes have taken of the limits, which they share.
typedef struct {
    int64_t includes, bytes, nodes;
} Taken;

static bool count_file(Taken *taken, const Node *root) {
    taken->bytes += root->document->bytes;
    taken->nodes += root->document->nodes;
    return (taken->bytes <= CONFIG_MAX_BYTES && taken->nodes <= CONFIG_MAX_NODES) ||
           node_refuse(root, "with this include, the config is past the limit of %s",
                       taken->bytes > CONFIG_MAX_BYTES ? "1 MB" : "100,000 nodes");
}

static Node *read_file(Pool *pool, const char *path, Taken *taken) {
    int64_t bytes = 0;
    const char *text = file_read_all(pool, path, CONFIG_MAX_BYTES, &bytes);
    const char *absolute = text ? path_resolve(pool, NULL, path) : NULL;
    const char *folder = absolute ? path_folder(pool, absolute) : NULL;
    Node *root =
        folder ? yaml_read((Document){.pool = pool, .name = path, .folder = folder}, text, (size_t)bytes)
               : NULL;
    if (root && root->kind != NODE_MAP) {
        node_refuse(root, "expected a config with keys such as data and model, but found %s",
                    node_describe(root).text);
        return NULL;
    }
    return root && count_file(taken, root) ? root : NULL;
}

bool config_find_shipped(Pool *pool, const char *shipped, const char *name, const char **path) {
    if (!shipped || *name == '/' || *name == '.' || strstr(name, "/."))
        return true;
    const char *place = pool_format(pool, "%s/%s%s", shipped, name, ends_with(name, ".yaml") ? "" : ".yaml");
    if (place && path_exists(place))
        *path = place;
    return place != NULL;
}

static bool is_config(const char *name) {
    return *name != '.' && ends_with(name, ".yaml");
}

bool config_list(Pool *pool, const char *folder, int (*order)(const char *, const char *), Names *paths) {
    return folder_list(pool, folder, is_config, order, paths);
}

static Node *load_with_includes(Pool *pool, const char *path, const char *shipped, Taken *taken) {
    Node *own = read_file(pool, path, taken), *includes = node_get(own, "include");
    if (!includes)
        return own;
    Node *root = node_new(own, NODE_MAP);
    if (!root || (includes->kind == NODE_SCALAR && !node_wrap(includes, NULL)))
        return NULL;
    if (includes->kind == NODE_MAP) {
        node_refuse(includes, "expected a path or a list of paths, but found a map");
        return NULL;
    }
    for (int i = 0; i < includes->count; i++) {
        const char *included = NULL, *written = includes->items[i]->text;
        if (!read_path(NULL, includes->items[i], &included))
            return NULL;
        if ((!path_exists(included) || path_is_folder(included)) &&
            !config_find_shipped(pool, shipped, written, &included))
            return NULL;
        if (++taken->includes > MOST_INCLUDES || !path_exists(included)) {
            node_refuse(includes,
                        taken->includes > MOST_INCLUDES
                            ? "past the limit of 64 includes; does %s include itself?"
                            : "there is no file %s",
                        included);
            return NULL;
        }
        Node *base = load_with_includes(pool, included, shipped, taken);
        if (!base || !lay_over(root, base))
            return NULL;
    }
    node_remove(own, "include");
    return lay_over(root, own) ? root : NULL;
}

Node *config_load(Pool *pool, const char *path, const char *shipped) {
    Node *root = load_with_includes(pool, path, shipped, &(Taken){0});
    if (root && !node_get(root, "name") && !node_set(root, "name", node_scalar(root, path_stem(pool, path))))
        return NULL;
    return root;
}

bool config_is_override(const char *argument) {
    size_t length = strspn(argument, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
    return length > 0 && argument[length] == '=' && !strchr(".-", argument[0]);
}

bool override_sets_any(const char *override, const char *keys) {
    size_t own = strcspn(override, "=");
    for (size_t length = 0; *keys; keys += length + strspn(keys + length, " ")) {
        length = strcspn(keys, " ");
        bool lies_in = length <= own && strchr(".=", override[length]),
             holds = own < length && keys[own] == '.';
        if ((lies_in || holds) && strncmp(override, keys, lies_in ? length : own) == 0)
            return true;
    }
    return false;
}

// What is not valid YAML may still be right for a key that takes text, so it is kept as a scalar.
static Node *override_value(const Document *document, const char *typed) {
    Node *value = yaml_read(*document, typed, strlen(typed));
    if (!value && error_last()->kind == ERROR_INPUT)
        value = node_scalar(&(Node){.document = document}, typed);
    if (value)
        value->typed = typed;
    return value;
}

// Makes `parent` something that `key` can be looked up in.
static bool open_section(Node *parent, const Node *value, ShortFormKey *short_form_key) {
    if (parent->kind == NODE_NULL || node_is_off(parent)) {
        parent->kind = NODE_MAP;
        parent->typed = NULL;
    }
    if (parent->kind != NODE_SCALAR)
        return true;
    const char *first = short_form_key(node_path(parent).text);
    return first ? node_wrap(parent, first)
                 : node_refuse(value, "%s is %s, which has no keys; give it a whole new value",
                               node_path(parent).text, node_describe(parent).text);
}

// The item that `key` names in a map or list, added as null where a map lacks it.
static Node *find_or_add(Node *parent, const char *key, const Node *value) {
    if (parent->kind == NODE_MAP) {
        if (!node_get(parent, key) && !node_append(parent, key, node_new(value, NODE_NULL)))
            return NULL;
        return node_get(parent, key);
    }
    char *end = NULL;
    long index = strtol(key, &end, 10);
    if (!*end && index >= 0 && index < parent->count)
        return parent->items[index];
    node_refuse(value, "%s is a list of %d; pick an item by its position from 0, or give a whole new list",
                node_path(parent).text, parent->count);
    return NULL;
}

bool config_override(Node *root, const char *argument, ShortFormKey *short_form_key) {
    Pool *pool = root->document->pool;
    const char *equals = strchr(argument, '=');
    const Document *document =
        pool_copy(pool, &(Document){.pool = pool, .name = argument, .is_argument = true}, sizeof *document);
    char *keys = pool_format(pool, "%.*s", (int)(equals - argument), argument);
    Node *value = document && keys ? override_value(document, equals + 1) : NULL, *slot = root;
    if (!value)
        return false;
    if (!equals[1])
        return node_refuse(
            value, "%s has no value after the '='; unless it takes text, %s=null asks for its default", keys,
            keys);
    clear_other_length(root, keys);
    for (int depth = 0; keys; depth++) {
        const char *key = strsep(&keys, ".");
        if (!*key || depth == CONFIG_MAX_DEPTH)
            return node_refuse(value, "expected a key such as optimizer.lr before the '='");
        slot = open_section(slot, value, short_form_key) ? find_or_add(slot, key, value) : NULL;
        if (!slot)
            return false;
    }
    value->key = slot->key;
    value->parent = slot->parent;
    *slot = *value;
    for (int i = 0; i < slot->count; i++)
        slot->items[i]->parent = slot;
    return true;
}
