// Option tables: one row for each key gives its type, default, range and help.
//
// Reading fills a struct and also completes the node: short forms are spelled out, defaults are added
// and paths become absolute. The tree that results is the resolved config.
#pragma once

#include "core/config/node.h"

typedef struct Option Option;

// Stores the node's value at `value`, whose C type is given beside each reader below.
typedef bool OptionReader(const Option *option, Node *node, void *value);

// What a reader takes besides a row's `choices` and `fields`. Only the schema looks at these.
enum {
    FORM_INT = 1 << 0,
    FORM_REAL = 1 << 1,
    FORM_BOOL = 1 << 2,
    FORM_TEXT = 1 << 3,
    FORM_SPAN = 1 << 4,
    FORM_SIZE = 1 << 5,
    FORM_OFF = 1 << 6,  // as in node_is_off
    FORM_PAIR = 1 << 7, // two of its numbers
    FORM_LIST = 1 << 8, // any number of its other forms
    FORM_MAP = 1 << 9,  // with keys that no table lists
    FORM_LAYERS = 1 << 10,
    FORM_BRANCHES = 1 << 11, // lists of layers
};

struct Option {
    const char *name; // NULL ends a table
    OptionReader *read;
    size_t offset;
    const char *fallback; // the default, in YAML; without one the field keeps what it held
    const char *help;
    bool required;
    double min, max;            // for numbers; a `max` of 0 is no limit
    bool above_min, below_max;  // the bound itself is not allowed
    const char *const *choices; // for read_choice; ends with NULL
    const Option *fields;       // for read_section
    unsigned only;              // the choices of the table's first row that take this key, as bits; 0 is all
    unsigned forms;             // for read_node, and for a reader that is not one of those below
};

// The start of a row whose key is the name of a field.
#define OPTION(type, field, reader) .name = #field, .read = (reader), .offset = offsetof(type, field)
#define FRACTION .max = 1, .below_max = true
#define ONLY(choice) (1U << (choice))
#define CHOICES(...)                   \
    .choices = (const char *const[]) { \
        __VA_ARGS__, NULL              \
    }

OptionReader read_int;         // int
OptionReader read_int64;       // int64_t
OptionReader read_int_or_word; // int; 0 for the word in `fallback`, such as auto
OptionReader read_int_pair;    // int[2], from N or [H, W]
OptionReader read_real;        // double
OptionReader read_real_pair;   // double[2]
OptionReader read_bool;        // bool
OptionReader read_text;        // const char *
OptionReader read_text_list;   // Node *: a list of scalars, from one or several
OptionReader read_path;        // const char *, absolute
OptionReader read_choice;      // an enum, in the order of `choices`
OptionReader read_size;        // int64_t bytes, from 512MB or 4GB in powers of 1024; 0 for auto
OptionReader read_span;        // Span
OptionReader read_step_span;   // Span, not in time
OptionReader read_node;        // Node *, left for another module to read
OptionReader read_section;     // a struct, described by `fields`

OptionReader read_section_or_off; // the same, which stays as it is where node_is_off

// The keys of one map may come from several tables, each with its own struct.
typedef struct {
    const Option *options; // may be NULL
    void *target;
} OptionGroup;

// A node that is not a map stands for the first option: `sgd` is `{type: sgd}`.
bool options_read(const Option *options, Node *node, void *target);
bool options_read_groups(const OptionGroup *groups, int count, Node *node);

// Whether the node is one of the ways to say that a setting is absent: none, off, false, no.
bool node_is_off(const Node *node);
