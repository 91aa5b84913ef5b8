#include "core/heads/head.h"

bool read_missing_rule(const Option *option, Node *node, void *value) {
    int choice = 0;
    bool ok = read_choice(option, node, &choice);
    *(bool *)value = choice;
    return ok;
}
