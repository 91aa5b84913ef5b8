// Loads the weights of a model that transformers saved, through its family's map of tensors.
#pragma once

#include "core/families/architecture.h"
#include "core/store/weights.h"

// A zeroed one is closed.
typedef struct {
    const char *name; // for messages
    Safetensors *shards;
    int count;
} StoredModel;

bool stored_model_open(Pool *pool, const char *name, const Names *paths, StoredModel *stored);
void stored_model_close(StoredModel *stored);

typedef struct {
    const Architecture *architecture;
    const StoredModel *stored;
    const Node *skip; // as in weights_skip
    uint64_t seed;    // for the layers that are new
} Import;

// Every parameter must be in the files, and every tensor of the model's body be used. A head that does not
// fit the data is made new, with a note.
bool import_check(const Import *import, const Network *network);

// Makes that check too.
bool import_load(const Import *import, Engine *engine);
