// Seeded choices for property tests.
#pragma once

#include "core/base/random.h"

typedef struct {
    uint64_t key, counter;
} Dice;

static inline int roll(Dice *dice, int sides) {
    return (int)random_below(dice->key, dice->counter++, sides);
}
