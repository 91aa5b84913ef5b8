// From a config's lists of layers to a Model.
#pragma once

#include "core/layers/model.h"

typedef struct {
    Node *model, *blocks, *vars; // the last two may be NULL; blocks_read has seen `blocks`
} ModelConfig;

// Spells out each block as {defaults, layers}, or refuses it. `blocks` may be NULL.
bool blocks_read(Node *blocks);

// Whether the word is written anywhere in it, and so may be a name that it uses.
bool model_config_mentions(const ModelConfig *config, const char *word);

// Adds the layers to `model->graph`. $classes is `classes`.
bool model_build(Model *model, const ModelConfig *config, int classes, const WantedOutput *outputs,
                 int output_count);
