#include "core/layers/model_config.h"

#include <string.h>
#include <strings.h>

static bool has_key(const Node *node, const char *key) {
    return node->key && strcmp(node->key, key) == 0;
}

// It may reach a `from` through a variable, so any use counts but one that defines it.
static bool reads(const Node *node, const char *name) {
    for (int i = 0; node && i < node->count; i++)
        if (reads(node->items[i], name))
            return true;
    return node && node->kind == NODE_SCALAR && strcmp(node->text, name) == 0 && !has_key(node, "as") &&
           !has_key(node, "name");
}

bool model_config_reads(const ModelConfig *config, const char *name) {
    return reads(config->model, name) || reads(config->blocks, name) || reads(config->vars, name);
}

static bool uses_key(const Node *node, const char *key) {
    for (int i = 0; node && i < node->count; i++)
        if ((node->items[i]->key && strcasecmp(node->items[i]->key, key) == 0) ||
            uses_key(node->items[i], key))
            return true;
    return false;
}

bool model_config_uses(const ModelConfig *config, const char *key) {
    return uses_key(config->model, key) || uses_key(config->blocks, key) || uses_key(config->vars, key);
}

typedef struct {
    Node *layers, *defaults;
} Block;

const Option block_options[] = {
    {OPTION(Block, layers, read_node), NULL, "the block's list of layers", .required = true,
     .forms = FORM_LAYERS},
    {OPTION(Block, defaults, read_node), NULL, "values for the options that a use leaves out",
     .forms = FORM_MAP},
    {0},
};

bool blocks_read(Node *blocks) {
    if (blocks && blocks->kind != NODE_MAP)
        return node_refuse(blocks, "expected a map from names to blocks, but found %s",
                           node_describe(blocks).text);
    for (int i = 0; blocks && i < blocks->count; i++) {
        Block block = {0};
        if (!options_read(block_options, blocks->items[i], &block))
            return false;
        if (block.defaults && block.defaults->kind != NODE_MAP)
            return node_refuse(block.defaults, "expected a map, but found %s",
                               node_describe(block.defaults).text);
    }
    return true;
}
