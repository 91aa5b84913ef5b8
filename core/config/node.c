#include "core/config/node.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base/hash.h"
#include "core/base/text.h"

// A hash table of a map's keys. It is used only while it still describes the map's items.
struct KeyIndex {
    Node *const *items;
    int count, size;
    int positions[]; // each is a position + 1, or 0
};

static bool is_indexed(const Node *map, int count) {
    return map->index && map->index->items == map->items && map->index->count == count;
}

static int *index_slot(const Node *map, const char *key) {
    for (uint64_t place = hash_of(key, strlen(key));; place++) {
        int *slot = &map->index->positions[place % (uint64_t)map->index->size];
        if (!*slot || strcmp(map->items[*slot - 1]->key, key) == 0)
            return slot;
    }
}

// Takes in the newest item. The items move whenever they double, and so does the index.
static bool update_index(Node *map) {
    enum { FEWEST_KEYS = 32 };
    if (map->kind != NODE_MAP || map->count < FEWEST_KEYS)
        return true;
    if (!is_indexed(map, map->count - 1)) {
        int size = 4 * map->count;
        map->index = pool_alloc(map->document->pool, 1, sizeof *map->index + (size_t)size * sizeof(int));
        if (!map->index)
            return false;
        map->index->items = map->items;
        map->index->size = size;
    }
    while (map->index->count < map->count) {
        int position = map->index->count++;
        *index_slot(map, map->items[position]->key) = position + 1;
    }
    return true;
}

Node *node_new(const Node *near, NodeKind kind) {
    Node node = {.kind = kind, .document = near->document, .line = near->line};
    return pool_copy(near->document->pool, &node, sizeof node);
}

Node *node_scalar(const Node *near, const char *text) {
    Node *node = text ? node_new(near, NODE_SCALAR) : NULL;
    if (node)
        node->text = text;
    return node;
}

Node *node_alias(const Node *node) {
    return pool_copy(node->document->pool, node, sizeof *node);
}

Node *node_shallow_copy(const Node *node) {
    Pool *pool = node->document->pool;
    Node *copy = node_alias(node);
    if (!copy)
        return NULL;
    copy->count = 0;
    for (int i = 0; i < node->count; i++)
        if (!POOL_APPEND(pool, copy->items, copy->count, node->items[i]))
            return NULL;
    return update_index(copy) ? copy : NULL;
}

bool node_append(Node *parent, const char *key, Node *item) {
    if (!item)
        return false;
    item->key = key;
    item->parent = parent;
    return POOL_APPEND(parent->document->pool, parent->items, parent->count, item) && update_index(parent);
}

static int position_of(const Node *map, const char *key) {
    if (map && map->kind == NODE_MAP && is_indexed(map, map->count))
        return *index_slot(map, key) - 1;
    for (int i = 0; map && map->kind == NODE_MAP && i < map->count; i++)
        if (strcmp(map->items[i]->key, key) == 0)
            return i;
    return -1;
}

Node *node_get(const Node *map, const char *key) {
    int position = position_of(map, key);
    return position < 0 ? NULL : map->items[position];
}

bool node_set(Node *map, const char *key, Node *item) {
    int position = position_of(map, key);
    if (position < 0 || !item)
        return node_append(map, key, item);
    item->key = key;
    item->parent = map;
    map->items[position] = item;
    return true;
}

void node_remove(Node *map, const char *key) {
    int position = position_of(map, key);
    if (position < 0)
        return;
    map->count--;
    map->index = NULL;
    for (int i = position; i < map->count; i++)
        map->items[i] = map->items[i + 1];
}

bool node_wrap(Node *node, const char *key) {
    Node *value = node_alias(node);
    if (!value)
        return false;
    *node = (Node){.kind = key ? NODE_MAP : NODE_LIST,
                   .key = value->key,
                   .parent = value->parent,
                   .document = value->document,
                   .line = value->line};
    return node_append(node, key, value);
}

bool node_is_word(const Node *node, const char *word) {
    return node && node->kind == NODE_SCALAR && strcasecmp(node->text, word) == 0;
}

int node_whole_number(const Node *node) {
    return node && node->text ? (int)clamp64(strtoll(node->text, NULL, 10), INT32_MIN, INT32_MAX) : 0;
}

static bool same_scalar(const char *a, const char *b) {
    double first = 0, second = 0;
    return strcmp(a, b) == 0 || (parse_number(a, &first) && parse_number(b, &second) && first == second);
}

const Node *node_difference(const Node *a, const Node *b, const Node **other) {
    *other = b;
    if (a->kind != b->kind || (a->kind == NODE_LIST && a->count != b->count))
        return a;
    if (a->kind == NODE_SCALAR)
        return same_scalar(a->text, b->text) ? NULL : a;
    for (int i = 0; i < a->count; i++) {
        *other = a->kind == NODE_MAP ? node_get(b, a->items[i]->key) : b->items[i];
        if (!*other && a->items[i]->is_default)
            continue;
        if (!*other)
            return a->items[i];
        const Node *found = node_difference(a->items[i], *other, other);
        if (found)
            return found;
    }
    *other = NULL;
    for (int i = 0; a->kind == NODE_MAP && i < b->count; i++)
        if (!node_get(a, b->items[i]->key))
            return b->items[i];
    return NULL;
}

NodeText node_path(const Node *node) {
    if (!node->parent)
        return (NodeText){""};
    NodeText path = node_path(node->parent);
    size_t used = strlen(path.text);
    if (node->key) {
        snprintf(path.text + used, sizeof path.text - used, "%s%s", used ? "." : "", node->key);
        return path;
    }
    for (int i = 0; i < node->parent->count; i++)
        if (node->parent->items[i] == node)
            snprintf(path.text + used, sizeof path.text - used, "[%d]", i);
    return path;
}

NodeText node_describe(const Node *node) {
    enum { SHOWN = 120 };
    NodeText out;
    if (node->kind == NODE_SCALAR)
        snprintf(out.text, sizeof out.text, "'%.*s%s'", SHOWN, node->text,
                 strlen(node->text) > SHOWN ? "..." : "");
    else if (node->kind == NODE_LIST)
        snprintf(out.text, sizeof out.text, "a list of %d", node->count);
    else
        snprintf(out.text, sizeof out.text, "%s", node->kind == NODE_MAP ? "a map" : "nothing");
    return out;
}

void node_blame(const Node *node) {
    NodeText path = node_path(node);
    if (path.text[0])
        error_prepend("%s: ", path.text);
    if (node->document->is_argument)
        error_prepend("argument '%.200s': ", node->document->name);
    else
        error_prepend("%s:%d: ", node->document->name, node->line);
}

bool nodes_are_equal(const Node *first, const Node *second) {
    const Node *other = NULL;
    return first && second
               ? !node_difference(first, second, &other) && !node_difference(second, first, &other)
               : first == second;
}
