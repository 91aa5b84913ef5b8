// A config as a tree. Each node remembers where it was written, so that errors can point there.
#pragma once

#include "core/base/pool.h"

// A file or a command-line argument. Nodes live in their document's pool.
typedef struct {
    Pool *pool;
    const char *name;   // as errors show it
    const char *folder; // what relative paths start from; NULL is the working directory
    bool is_argument;
    int64_t bytes, nodes; // that reading it took
} Document;

typedef enum { NODE_NULL, NODE_SCALAR, NODE_LIST, NODE_MAP } NodeKind;

typedef struct Node Node;
struct Node {
    NodeKind kind;
    const char *text;  // a scalar's value
    bool quoted;       // the scalar is text, whatever it looks like
    const char *typed; // an override's value exactly as it was typed
    bool is_default;   // filled in from an option table
    bool is_path;
    Node **items; // a list's items, or a map's values
    int count;
    struct KeyIndex *index; // speeds up a large map
    const char *key;        // its key in the parent map
    Node *parent;
    const Document *document;
    int line;
};

// New nodes count as written at the same place as `near`.
Node *node_new(const Node *near, NodeKind kind);
Node *node_scalar(const Node *near, const char *text);

// A second node for the same value and place. It shares the original's items, which must not change.
Node *node_alias(const Node *node);

// A node with the same value and place, whose items can be replaced without touching the original.
Node *node_shallow_copy(const Node *node);

// `key` is NULL for a list. A NULL `item` fails, so that calls which create it can be nested.
bool node_append(Node *parent, const char *key, Node *item);
bool node_set(Node *map, const char *key, Node *item);
void node_remove(Node *map, const char *key);
Node *node_get(const Node *map, const char *key);

// Turns the short form `VALUE` into `{key: VALUE}` (or `[VALUE]` without a key), in place.
bool node_wrap(Node *node, const char *key);

bool node_is_word(const Node *node, const char *word);

// Whether a key is there, with a value. `node` may be NULL, here and below.
static inline bool node_is_given(const Node *node) {
    return node && node->kind != NODE_NULL;
}

// Of a resolved config, whose numbers have been checked; 0 for what is no number.
int node_whole_number(const Node *node);

// The first node of `a` that differs from `b`, or a key that only `b` has; NULL when they are equal.
// `*other` is then its counterpart in the other tree, or NULL. A default that `b` lacks is no difference, so
// a resolved config still equals one that a release without that key wrote.
const Node *node_difference(const Node *a, const Node *b, const Node **other);

typedef struct {
    char text[200];
} NodeText;

NodeText node_path(const Node *node);     // optimizer.lr, model[3].conv
NodeText node_describe(const Node *node); // 'adma', a list, nothing

// Puts "file:line: key: " in front of the current error.
void node_blame(const Node *node);

#define node_refuse(node, ...) (error_set(ERROR_INPUT, __VA_ARGS__), node_blame(node), failed())

// Either may be NULL, which equals only NULL.
bool nodes_are_equal(const Node *first, const Node *second);
