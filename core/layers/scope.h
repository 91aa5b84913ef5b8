// What `$name` means at one place in a model: a block's options, then `vars`, then $classes.
#pragma once

#include <jansson.h>

#include "core/config/node.h"

typedef struct {
    const Node *vars; // may be NULL
    Node *classes;
    json_t *used;   // a set of the vars that were read
    int64_t *steps; // of work so far
} Globals;

// Values are looked up when needed, in the scope where they were written, and never copied. So a block
// can be handed layers that use the same block, and nested blocks cost no more than the layers they make.
typedef struct Scope Scope;
struct Scope {
    const Globals *globals;
    const Node *block;            // NULL at the top
    const Node *given, *defaults; // the options of this use, and the block's own
    const Scope *caller;          // where `given` was written
};

typedef struct {
    Node *node; // NULL after an error
    const Scope *scope;
} Bound;

// Follows `$name` to a value, or works out a formula such as `$sizes.$level - 1`. Any other node is returned
// as it is.
Bound scope_resolve(const Scope *scope, Node *node);

// A copy of an option's value that may be changed, with `$name` replaced in it and in its items.
Node *scope_substitute(const Scope *scope, Node *node);

// Refuses a key of `given` that the block neither declares nor mentions. `known` lists further keys.
bool scope_check_option(const Scope *scope, const Node *block, const Node *given, const char *const *known);
