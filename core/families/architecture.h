// What `model: auto` stands for: a family, filled in from one model's config.json.
#pragma once

#include <jansson.h>

#include "core/data/codec.h"
#include "core/families/family.h"
#include "core/layers/model_config.h"

// A zeroed one is closed.
typedef struct {
    const char *record; // the family and the config.json as one text, which a checkpoint keeps
    Family family;
    const FamilyTask *task;
    json_t *config; // with the values that the run's vars changed
    Node *vars;
} Architecture;

// `shipped` is the folder of the shipped configs.
const char *architecture_record(Pool *pool, const char *shipped, json_t *config);

// `vars`, which may be NULL, are laid over the settings. It needs closing either way.
bool architecture_open(Pool *pool, const char *record, FamilyTaskKind task, const Node *vars,
                       Architecture *architecture);
void architecture_close(Architecture *architecture);

static inline ModelConfig architecture_model(const Architecture *architecture) {
    return (ModelConfig){.model = architecture->task->model,
                         .blocks = architecture->family.blocks,
                         .vars = architecture->vars};
}

// The whole number that a node of the family is, or names as $var.
bool architecture_number(const Architecture *architecture, const Node *node, int *number);

// The most tokens that the model can see, or 0 where its family does not say.
int architecture_longest_text(const Architecture *architecture);

// What each row of the stored head stands for; none where config.json is of a model for another task.
bool architecture_labels(Pool *pool, const Architecture *architecture, Names *labels);
