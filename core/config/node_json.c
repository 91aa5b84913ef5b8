#include "core/config/node_json.h"

#include <math.h>
#include <string.h>

#include "core/base/json.h"
#include "core/base/text.h"

static json_t *typed_scalar(const Node *node) {
    double number = 0;
    if (!node->quoted && parse_number(node->text, &number))
        return strpbrk(node->text, ".eE") || fabs(number) > 0x1p53 ? json_real(number)
                                                                   : json_integer((json_int_t)number);
    bool is_true = node_is_word(node, "true");
    return !node->quoted && (is_true || node_is_word(node, "false")) ? json_boolean(is_true)
                                                                     : json_string(node->text);
}

json_t *node_to_json(const Node *node) {
    if (node->kind == NODE_NULL || node->kind == NODE_SCALAR)
        return node->kind == NODE_NULL ? json_null() : typed_scalar(node);
    json_t *value = node->kind == NODE_LIST ? json_array() : json_object();
    for (int i = 0; value && i < node->count; i++)
        value = node->kind == NODE_LIST
                    ? json_with_item(value, node_to_json(node->items[i]))
                    : json_with_key(value, node->items[i]->key, node_to_json(node->items[i]));
    return value;
}
