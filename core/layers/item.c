#include "core/layers/item.h"

#include <string.h>
#include <strings.h>

static bool read_init(const Option *option, Node *node, void *value) {
    Init *init = value;
    if (node->kind != NODE_SCALAR || !parse_number(node->text, &init->std))
        return read_choice(option, node, &init->scheme);
    init->scheme = init->std > 0 ? INIT_NORMAL : INIT_ZEROS;
    return read_real(option, node, &init->std);
}

const Option item_options[] = {
    {OPTION(Item, repeat, read_int), "1", "how many times to use it, each with its own weights"},
    {OPTION(Item, name, read_text), NULL,
     "names its tensors; with repeat it ends in a number, which counts up"},
    {OPTION(Item, lr_scale, read_real), "1", "multiplies its learning rate; 0 fixes it"},
    {OPTION(Item, init, read_init), NULL, "a standard deviation, or a scheme",
     CHOICES("default", "kaiming_normal", "kaiming_uniform", "xavier_normal", "xavier_uniform", "zeros",
             "identity", "whiten"),
     .forms = FORM_REAL},
    {OPTION(Item, as, read_text), NULL, "names its result, for from and outputs"},
    {OPTION(Item, from, read_text_list), NULL, "the named result that it takes, in place of the item before",
     .forms = FORM_TEXT | FORM_LIST},
    {OPTION(Item, share, read_text), NULL, "the full name of the layer or block whose weights it uses"},
    {0},
};

bool read_layers(const Option *option, Node *node, void *value) {
    return read_node(option, node, value);
}

static const Option *find_option(const Option *options, const char *name) {
    for (; options && options->name; options++)
        if (strcmp(options->name, name) == 0)
            return options;
    return NULL;
}

static bool find_word(Item *item, const Node *blocks) {
    item->block = node_get(blocks, item->word);
    for (const LayerType *const *type = layer_types; *type && !item->block; type++)
        if (strcasecmp((*type)->word, item->word) == 0)
            item->type = *type;
    if (item->type)
        item->word = item->type->word;
    if (item->type || item->block)
        return true;
    Suggestion suggestion = {.given = item->word};
    for (const LayerType *const *type = layer_types; *type; type++)
        suggestion_offer(&suggestion, (*type)->word);
    for (int i = 0; blocks && i < blocks->count; i++)
        suggestion_offer(&suggestion, blocks->items[i]->key);
    node_refuse(item->node, "there is no layer or block called '%.100s'", item->word);
    if (strchr(item->word, ':')) {
        error_append("; put a space after the colon");
        return false;
    }
    return suggestion_append(&suggestion);
}

// The item's options as a map of its own, whose values are still as written.
static Node *options_as_map(Item *item, Bound value) {
    item->scope = value.scope;
    Node *map = node_alias(value.node);
    if (map && map->kind == NODE_NULL)
        map->kind = NODE_MAP;
    if (!map || map->kind == NODE_MAP)
        return map;
    if (item->block || !item->type->options) {
        node_refuse(item->node, "takes options by name, as in {repeat: 2}, but found %s",
                    node_describe(map).text);
        return NULL;
    }
    return node_wrap(map, item->type->options->name) ? map : NULL;
}

static const char *const item_keys[] = {"repeat", "name", "lr_scale", "init", "as", "from", "share", NULL};

// A block that reads $as, $from or $share keeps that key for itself.
static bool is_for_block(const Item *item, const Node *value) {
    const Option *common = find_option(item_options, value->key);
    return item->block && (!common || (common >= find_option(item_options, "as") &&
                                       scope_check_option(item->scope, item->block, value, item_keys)));
}

static bool read_options(Item *item, const Node *written) {
    const Option *own = item->type ? item->type->options : NULL;
    Node *map = node_new(written, NODE_MAP);
    item->given = node_new(item->node, NODE_MAP);
    item->options = pool_alloc(written->document->pool, 1, item->type ? item->type->options_size : 0);
    if (!map || !item->given || !item->options)
        return false;
    map->key = written->key;
    map->parent = written->parent;
    for (int i = 0; i < written->count; i++) {
        Node *value = written->items[i];
        const Option *option = find_option(own, value->key);
        bool for_block = is_for_block(item, value);
        if (for_block && !scope_check_option(item->scope, item->block, value, item_keys))
            return false;
        // Lists of layers keep their variables until they are built.
        bool as_written = for_block || (option && option->read == read_layers);
        Node *copy = as_written ? node_alias(value) : scope_substitute(item->scope, value);
        if (!node_append(for_block ? item->given : map, value->key, copy))
            return false;
        copy->parent = value->parent;
    }
    item->has_init = node_get(map, "init") != NULL;
    item->has_lr_scale = node_get(map, "lr_scale") != NULL;
    return options_read_groups((OptionGroup[]){{own, item->options}, {item_options, item}}, 2, map);
}

bool item_read(Item *item, Bound written, const Node *blocks) {
    Node *node = written.node;
    *item = (Item){.node = node, .word = node->text};
    if (node->kind == NODE_MAP && node->count > 1)
        return node_refuse(
            node,
            "an item is one layer, but this has both '%.100s' and '%.100s'; put options in braces "
            "or indent them further, and start each layer with a dash",
            node->items[0]->key, node->items[1]->key);
    if (node->kind != NODE_SCALAR && (node->kind != NODE_MAP || node->count == 0))
        return node_refuse(node, "expected a layer, such as relu or dense: 10, but found %s",
                           node_describe(node).text);
    Node *value = node->kind == NODE_MAP ? node->items[0] : node_alias(node);
    if (!value)
        return false;
    if (node->kind == NODE_MAP) {
        item->node = value;
        item->word = value->key;
    } else {
        value->kind = NODE_NULL;
    }
    Bound bound = find_word(item, blocks) ? scope_resolve(written.scope, value) : (Bound){0};
    Node *map = bound.node ? options_as_map(item, bound) : NULL;
    return map && read_options(item, map);
}
