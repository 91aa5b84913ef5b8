#include "core/layers/scope.h"

#include <string.h>

#include "core/base/text.h"

// Each use of a block reads its options and variables anew, so a short config could ask for hours and
// gigabytes without ever reaching the limit on layers. A step is one look at a node, or at some of its text.
enum { MOST_STEPS = 3000000, STEPS_OF_A_COPY = 8, BYTES_IN_A_STEP = 16 };

static bool count_steps(const Scope *scope, const Node *node, int64_t steps) {
    size_t bytes = (node->key ? strlen(node->key) : 0) + (node->text ? strlen(node->text) : 0);
    *scope->globals->steps += steps + (int64_t)bytes / BYTES_IN_A_STEP;
    return *scope->globals->steps <= MOST_STEPS ||
           node_refuse(node, "blocks and variables expand to more than the limit of 10,000 layers allows");
}

static const char *variable_name(const Node *node) {
    return node->kind == NODE_SCALAR && node->text[0] == '$' ? node->text + 1 : NULL;
}

static void offer_keys(Suggestion *suggestion, const Node *map) {
    for (int i = 0; map && i < map->count; i++)
        suggestion_offer(suggestion, map->items[i]->key);
}

static Bound look_up(const Scope *scope, const Node *use, const char *name) {
    Node *value = node_get(scope->given, name);
    if (value)
        return (Bound){value, scope->caller};
    value = node_get(scope->defaults, name);
    if (value && value != use) // `defaults: {width: $width}` passes the var on
        return (Bound){value, scope};
    const Scope *top = scope;
    while (top->caller)
        top = top->caller;
    value = node_get(scope->globals->vars, name);
    if (value && json_object_set_new_nocheck(scope->globals->used, name, json_true()) != 0) {
        fail("out of memory");
        return (Bound){0};
    }
    if (value || strcmp(name, "classes") == 0)
        return (Bound){value ? value : scope->globals->classes, top};
    Suggestion suggestion = {.given = name};
    offer_keys(&suggestion, scope->given);
    offer_keys(&suggestion, scope->defaults);
    offer_keys(&suggestion, scope->globals->vars);
    suggestion_offer(&suggestion, "classes");
    if (scope->block)
        node_refuse(use, "$%.100s has no value: the block is used on line %d without '%.100s'", name,
                    scope->given->line, name);
    else
        node_refuse(use, "$%.100s is not in vars", name);
    suggestion_append(&suggestion);
    return (Bound){0};
}

Bound scope_resolve(const Scope *scope, Node *node) {
    enum { MOST_HOPS = 1000 };
    Bound bound = {node, scope};
    for (int hops = 0; bound.node && count_steps(scope, bound.node, 1); hops++) {
        if (!variable_name(bound.node))
            return bound;
        if (hops == MOST_HOPS) {
            node_refuse(node, "%.100s is defined by itself", node->text);
            break;
        }
        bound = look_up(bound.scope, bound.node, variable_name(bound.node));
    }
    return (Bound){0};
}

static Node *resolved_copy(const Scope *scope, Node *node, const Scope **found_in) {
    Bound bound = scope_resolve(scope, node);
    *found_in = bound.scope;
    return bound.node ? node_shallow_copy(bound.node) : NULL;
}

Node *scope_substitute(const Scope *scope, Node *node) {
    const Scope *inner = NULL, *unused = NULL;
    Node *copy = resolved_copy(scope, node, &inner);
    for (int i = 0; copy && i < copy->count; i++) {
        const char *key = copy->items[i]->key;
        copy->items[i] = resolved_copy(inner, copy->items[i], &unused);
        if (!copy->items[i])
            return NULL;
        copy->items[i]->key = key;
    }
    return copy;
}

// Offers every variable under `node`, and stops when it meets the one that is sought.
static bool mentions(const Node *node, Suggestion *suggestion, bool offering, int64_t *steps) {
    ++*steps;
    const char *name = variable_name(node);
    if (name && offering && !strstr(suggestion->all, name) && strcmp(name, "classes") != 0)
        suggestion_offer(suggestion, name);
    bool found = name && strcmp(name, suggestion->given) == 0;
    for (int i = 0; !found && i < node->count; i++)
        found = mentions(node->items[i], suggestion, offering, steps);
    return found;
}

bool scope_check_option(const Scope *scope, const Node *block, const Node *given, const char *const *known) {
    Suggestion suggestion = {.given = given->key};
    int64_t steps = STEPS_OF_A_COPY;
    if (mentions(block, &suggestion, false, &steps))
        return count_steps(scope, given, steps);
    mentions(block, &suggestion, true, &steps);
    for (; *known; known++)
        suggestion_offer(&suggestion, *known);
    node_refuse(given, "the block '%.100s' never uses $%.100s", block->key, given->key);
    return suggestion_append(&suggestion);
}
