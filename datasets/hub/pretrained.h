// A hub's model to start from: its weights, and the normalisation that they were trained with.
#pragma once

#include "core/data/source.h"

typedef struct {
    const char *weights; // the safetensors file; NULL where it would need a download that is not allowed
    Schema schema; // one input, with only its channels and their statistics; zeroed where the model has none
} Pretrained;

// `name` is OWNER/MODEL or OWNER/MODEL@REVISION. What is cached is used without asking the hub.
bool pretrained_find(Pool *pool, const char *name, bool may_download, bool needs_normalisation,
                     Pretrained *pretrained);
