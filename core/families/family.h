// A family of pretrained models, as a file in configs/families describes it. See docs/reference/families.md.
#pragma once

#include "core/config/node.h"

typedef enum { TASK_CLASSIFY_TEXT, TASK_GENERATE_TEXT, TASK_CLASSIFY_IMAGES, TASK_COUNT } FamilyTaskKind;

extern const char *const family_task_names[]; // as transformers has them

typedef struct {
    const char *class_name; // in transformers
    Node *model;            // NULL for a task that the family cannot do
    const char *head;       // the layer that depends on the classes; may be NULL
    Node *optional;         // further layers that a file may lack
} FamilyTask;

// How a value of config.json becomes a var.
typedef struct {
    Node *fallback, *keys, *product, *choices; // each may be NULL
} FamilySetting;

// How the tensors whose names end alike are stored.
typedef struct {
    Node *from;           // the endings of the parts that are joined along the first axis; NULL for its own
    Node *shares;         // of that axis, for each part; NULL for equal ones
    const char *formerly; // the ending that older files have
    bool transpose;
    int leading_axes; // of size 1
    bool resample;    // its rows are a class token and a square grid, of any size
} TensorRule;

typedef struct {
    const char *prefix; // of the tensors that all tasks share; a file of only those leaves it out
    Node *settings, *requires, *vars, *blocks, *tensors, *unused, *exported;
    const char *longest_text; // the setting that says how many tokens the model can see
    FamilyTask tasks[TASK_COUNT];
    FamilySetting *setting_of; // for each item of `settings`
    TensorRule *rule_of;       // for each item of `tensors`
} Family;

bool family_read(Node *root, Family *family);

// Loads SHIPPED/families/MODEL_TYPE.yaml, or refuses with the names that there are.
Node *family_load(Pool *pool, const char *shipped, const char *model_type);
