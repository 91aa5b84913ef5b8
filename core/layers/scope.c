#include "core/layers/scope.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"

// Each use of a block reads its options and variables anew, so a short config could ask for hours and
// gigabytes without ever reaching the limit on layers. A step is one look at a node, or at some of its text.
enum { MOST_STEPS = 3000000, STEPS_OF_A_COPY = 8, BYTES_IN_A_STEP = 16 };

enum { LONGEST_WORD = 200, DEEPEST_FORMULA = 100 };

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

// A variable's name may have dots and spaces itself, and then it is no formula.
static bool is_formula(const Scope *scope, const char *name) {
    return strpbrk(name, ". ") && !node_get(scope->given, name) && !node_get(scope->defaults, name) &&
           !node_get(scope->globals->vars, name);
}

// A scalar such as `$sizes.$level - 1`, as it is read from left to right.
typedef struct {
    const Scope *scope;
    const Node *node;
    const char *rest;
    int depth; // of formulas that use one another
} Formula;

typedef struct {
    char text[LONGEST_WORD + 1];
} Word;

static Bound resolve(const Scope *scope, Node *node, int depth);

static Word take_word(Formula *formula, const char *ends) {
    Word word;
    const size_t length = strcspn(formula->rest, ends);
    snprintf(word.text, sizeof word.text, "%.*s", (int)length, formula->rest);
    formula->rest += length;
    return word;
}

static Bound follow(const Formula *formula, Bound bound) {
    return bound.node ? resolve(bound.scope, bound.node, formula->depth + 1) : bound;
}

static Bound take_variable(Formula *formula) {
    formula->rest++;
    return follow(formula, look_up(formula->scope, formula->node, take_word(formula, ". ").text));
}

static Node *item_of(const Formula *formula, const Node *table, const char *key) {
    char *end = NULL;
    const long index = strtol(key, &end, 10);
    if (table->kind == NODE_LIST && *key && !*end && index >= 0 && index < table->count)
        return table->items[index];
    if (node_get(table, key))
        return node_get(table, key);
    node_refuse(formula->node, "%.100s finds no '%.100s' in %s", formula->node->text, key,
                node_describe(table).text);
    if (table->kind == NODE_MAP) {
        Suggestion suggestion = {.given = key};
        offer_keys(&suggestion, table);
        suggestion_append(&suggestion);
    }
    return NULL;
}

// `$name`, and after each dot a key or a variable that holds one.
static Bound take_path(Formula *formula) {
    Bound bound = take_variable(formula);
    while (bound.node && *formula->rest == '.') {
        if (*++formula->rest == '$') {
            const Node *key = take_variable(formula).node;
            if (key && key->kind != NODE_SCALAR)
                node_refuse(formula->node, "%.100s needs a key, but finds %s", formula->node->text,
                            node_describe(key).text);
            if (!key || key->kind != NODE_SCALAR)
                return (Bound){0};
            bound.node = item_of(formula, bound.node, key->text);
        } else {
            bound.node = item_of(formula, bound.node, take_word(formula, ". ").text);
        }
        bound = follow(formula, bound);
    }
    return bound;
}

static bool number_in(const Formula *formula, const Node *value, double *number) {
    return value && ((value->kind == NODE_SCALAR && parse_number(value->text, number)) ||
                     node_refuse(formula->node, "%.100s needs a number, but finds %s", formula->node->text,
                                 node_describe(value).text));
}

static bool take_number(Formula *formula, double *number) {
    if (*formula->rest == '$')
        return number_in(formula, take_path(formula).node, number);
    const Word word = take_word(formula, " ");
    return number_in(formula, &(Node){.kind = NODE_SCALAR, .text = word.text}, number);
}

// The formula's first number is `product`. Products come before sums.
static Node *calculate(Formula *formula, double product) {
    const Node *node = formula->node;
    double sum = 0;
    while (*formula->rest) {
        const char *sign = formula->rest + 1;
        double number = 0;
        if (!*sign || !strchr("+-*/", *sign) || sign[1] != ' ') {
            node_refuse(node, "%.100s needs +, -, * or / between its numbers, with one space on each side",
                        node->text);
            return NULL;
        }
        formula->rest = sign + 2;
        if (!take_number(formula, &number))
            return NULL;
        if (*sign == '*' || *sign == '/') {
            product = *sign == '*' ? product * number : product / number;
        } else {
            sum += product;
            product = *sign == '+' ? number : -number;
        }
    }
    if (!isfinite(sum + product)) {
        node_refuse(node, "%.100s has no finite value", node->text);
        return NULL;
    }
    // Fifteen digits make 0.07 * 100 a whole number.
    Node *result = node_alias(node);
    if (!result || !(result->text = pool_format(node->document->pool, "%.15g", sum + product)))
        return NULL;
    result->typed = NULL;
    result->quoted = false;
    return result;
}

static Bound evaluate(const Scope *scope, const Node *node, int depth) {
    Formula formula = {scope, node, node->text, depth};
    if (depth > DEEPEST_FORMULA) {
        node_refuse(node, "%.100s is defined by itself", node->text);
        return (Bound){0};
    }
    const Bound first = count_steps(scope, node, STEPS_OF_A_COPY) ? take_path(&formula) : (Bound){0};
    double number = 0;
    if (!*formula.rest)
        return first;
    return (Bound){number_in(&formula, first.node, &number) ? calculate(&formula, number) : NULL, scope};
}

static Bound resolve(const Scope *scope, Node *node, int depth) {
    enum { MOST_HOPS = 1000 };
    Bound bound = {node, scope};
    for (int hops = 0; bound.node && count_steps(scope, bound.node, 1); hops++) {
        if (!variable_name(bound.node))
            return bound;
        if (hops == MOST_HOPS) {
            node_refuse(node, "%.100s is defined by itself", node->text);
            break;
        }
        const char *name = variable_name(bound.node);
        bound = is_formula(bound.scope, name) ? evaluate(bound.scope, bound.node, depth)
                                              : look_up(bound.scope, bound.node, name);
    }
    return (Bound){0};
}

Bound scope_resolve(const Scope *scope, Node *node) {
    return resolve(scope, node, 0);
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
    if (name && offering && !strpbrk(name, ". ") && !strstr(suggestion->all, name) &&
        strcmp(name, "classes") != 0)
        suggestion_offer(suggestion, name);
    bool found = false;
    const size_t length = name ? strlen(suggestion->given) : 0;
    for (const char *at = name ? node->text : NULL; at && !found; at = strchr(at + 1, '$')) {
        found = strncmp(at + 1, suggestion->given, length) == 0 && strchr(". ", at[1 + length]);
        *steps += at > node->text;
    }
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
