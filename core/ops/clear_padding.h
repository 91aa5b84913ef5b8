// y = x[N, time, width], with zeros at the steps that are padding. It is its own gradient.
#pragma once

#include "core/ops/op.h"

enum { CLEAR_X, CLEAR_LENGTHS }; // the lengths are I32 [N]

extern const OpType clear_padding_op;
