// The files of a pretrained model, on the hub or in a folder as save_pretrained writes one.
#pragma once

#include <jansson.h>

#include "core/train/settings.h"
#include "datasets/hub/hub.h"

typedef struct {
    Pool *pool;
    const char *name;   // for messages
    const char *folder; // NULL for a model on the hub
    HubModel hub;
    bool may_download;
} ModelFiles;

// Whether `from`, which may be NULL, names one: with HUB_PREFIX, or as a folder with a config.json.
bool is_pretrained(const char *from);

bool model_files_open(Pool *pool, const char *from, bool may_download, ModelFiles *files);

// `*path` is NULL where the model has no such file, unless it is `required`, and also where that would take a
// download that is not allowed.
bool model_file(ModelFiles *files, const char *name, bool required, const char **path);

// The same for a JSON file, which the caller must release.
bool model_json(ModelFiles *files, const char *name, bool required, json_t **root);

// The same for tokenizer_config.json, where "no longest text" is an integer of 31 digits.
bool model_tokenizer_config(ModelFiles *files, json_t **root);
