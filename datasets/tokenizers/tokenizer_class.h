// What transformers makes of a tokenizer.json. Its classes for BERT, GPT-2 and RoBERTa take only the
// vocabulary from that file, and build the rest from tokenizer_config.json. Any class adds the special tokens
// named there.
#pragma once

#include "datasets/tokenizers/part.h"

// Changes `definition`, which needs only its model, into what AutoTokenizer would use. `config` gets the
// class's name and defaults. `model_config` is config.json, and may be NULL.
bool tokenizer_class_apply(json_t *definition, json_t *config, const json_t *model_config);
