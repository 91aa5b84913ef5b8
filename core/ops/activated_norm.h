// The backward pass of a batch norm and of the SiLU or hardswish after it. Those take their slope from their
// input, which this op makes again from x, so the forward pass need not store it. Its attributes are the
// Activation.
//
// With a scale and a shift, both [N, C], the activation's gradient is dy * scale + shift / places. That is
// how it comes back through squeeze-and-excite, by the product and by the mean.
#pragma once

#include "core/ops/batch_norm.h"

// These follow the inputs of batch_norm_backward.
enum { ACTIVATED_BIAS = NORM_BACKWARD_SAVED + 1, ACTIVATED_SCALE, ACTIVATED_SHIFT };

extern const OpType activated_norm_backward_op;
