// `class_weights` and `focal`, which both cross-entropies take against classes that are rare.
#pragma once

#include "core/heads/head.h"

typedef struct {
    const Node *class_weights; // `balanced`, a map from classes to numbers, or NULL
    double focal;
} Imbalance;

OptionReader read_class_weights;

// Rows of a table whose struct starts with an Imbalance.
// clang-format off
#define IMBALANCE_OPTIONS                                                                            \
    {OPTION(Imbalance, class_weights, read_class_weights), "none",                                   \
     "balanced, or a map from classes to weights", CHOICES("balanced"), .forms = FORM_MAP | FORM_OFF}, \
    {OPTION(Imbalance, focal, read_real), "0", "the focal loss's gamma, such as 2", .max = 100}
// clang-format on

bool imbalance_needs_shares(const Imbalance *imbalance);

// `balanced` gives a weight for a class that this share of the training targets have, of `classes` in all.
bool imbalance_bind(Head *head, const Imbalance *imbalance, double (*balanced)(double share, int classes),
                    Pool *pool);
