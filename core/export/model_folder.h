// Writes a model that `model: auto` built as a folder that transformers loads with from_pretrained.
#pragma once

#include "core/families/architecture.h"
#include "core/store/checkpoint.h"

typedef struct {
    const Architecture *architecture;
    const Network *network;
    const Checkpoint *checkpoint;
    bool stretches; // photos were stretched to a square, rather than cropped
} ModelExport;

// The folder must be new, empty or an earlier export. `*bytes` are those of the weights.
bool model_folder_write(const ModelExport *model, const char *folder, int64_t *bytes);
