// A config's `model`, `blocks` and `vars`, and what they say before any data is opened.
#pragma once

#include "core/config/option.h"

typedef struct {
    Node *model, *blocks, *vars; // the last two may be NULL; blocks_read has seen `blocks`
} ModelConfig;

extern const Option block_options[];

// Spells out each block as {defaults, layers}, or refuses it. `blocks` may be NULL.
bool blocks_read(Node *blocks);

// Whether some layer may take the result of this name.
bool model_config_reads(const ModelConfig *config, const char *name);

// Whether some item has this word or option, such as `share`.
bool model_config_uses(const ModelConfig *config, const char *key);
