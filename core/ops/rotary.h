// Makes what attention takes, y[N, time, 3 * heads * head_size], from a projection x[N, time, (heads + 2 *
// key_heads) * head_size] of queries, keys and values in turn. Each key head and value head is repeated for
// the group of query heads that share it. With a base, queries and keys are also turned by their position:
// feature i and feature i + head_size / 2 are a pair, whose angle is position * base^(-2 i / head_size).
#pragma once

#include <math.h>

#include "core/ops/op.h"

typedef struct {
    int heads, key_heads, head_size;
    double base; // 0 for no turn
} RotaryAttributes;

// The backward op's one input is dy.
extern const OpType rotary_op, rotary_backward_op;

EVERYWHERE double rotary_angle(const RotaryAttributes *rotary, int position, int pair) {
    return rotary->base > 0 ? position * pow(rotary->base, -2.0 * pair / rotary->head_size) : 0;
}

// The heads of y that a head of x becomes. Only those of values, which come last, are not turned.
EVERYWHERE Range rotary_copies(const RotaryAttributes *rotary, int head) {
    const int group = rotary->heads / rotary->key_heads,
              first = head < rotary->heads ? head : rotary->heads + (head - rotary->heads) * group;
    const Range copies = {first, first + (head < rotary->heads ? 1 : group)};
    return copies;
}
