// One item of a list of layers, taken apart: `word`, `word: VALUE` or `word: {options}`.
#pragma once

#include "core/layers/layer.h"
#include "core/layers/scope.h"

typedef struct {
    const Node *node; // for errors
    const char *word;
    const LayerType *type; // either this
    const Node *block;     // or this
    const Scope *scope;    // where the options were written
    Node *given;           // a block's options, as written
    void *options;         // a layer's, read

    const char *name, *as, *share; // each may be NULL
    Node *from;                    // a list of names, or NULL
    int repeat;
    double lr_scale;
    Init init;
    bool has_init, has_lr_scale;
} Item;

bool item_read(Item *item, Bound written, const Node *blocks);
