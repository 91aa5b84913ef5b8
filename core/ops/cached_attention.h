// Causal attention for a text that grows: y[1, time, width] from qkv[1, time, 3 * width], whose steps follow
// the StepValues.position earlier ones. Their keys and values are added to the cache, and each query sees all
// up to its own. It is only for generating, so it has no gradient.
#pragma once

#include "core/ops/attention.h"

enum { CACHED_QKV, CACHED_STEPS }; // the cache is F32 [heads, 2, longest, head_size]: keys, and then values

extern const OpType cached_attention_op; // with AttentionAttributes
