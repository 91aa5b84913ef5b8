// The config's `loss` and `outputs`, as a list of heads.
#pragma once

#include "core/heads/head.h"

// One `loss` section, read.
typedef struct {
    int type;
    _Alignas(double) char options[64];
} LossSettings;

// `type`, and the keys of every loss.
extern Option loss_options[];

// The keys of each entry of `outputs`.
extern const Option output_options[];

typedef struct {
    Head items[MOST_OUTPUTS];
    int count;
    TargetRequests targets; // heads that want the same share one
} Heads;

// That of the bound heads which predict this target.
static inline int heads_target_width(const Heads *heads, int target) {
    const Head *head = heads->items;
    while (head->target != target)
        head++;
    return head_width(head);
}

// `outputs` may be NULL. `loss` has been read into `usual`, and serves the outputs that have none.
bool heads_read(Heads *heads, Node *outputs, const Node *loss, const LossSettings *usual);

// Gives each head its field of the model's schema, which must outlive them.
bool heads_bind(Heads *heads, const Schema *schema, Pool *pool);
