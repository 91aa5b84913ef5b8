// out[0] = in[0], bit for bit. The two may differ in shape, and need no alignment.
#pragma once

#include "core/ops/op.h"

extern const OpType copy_op;
