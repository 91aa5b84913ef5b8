// Runs a cuDNN graph an operation at a time, in place of an engine that would be compiled for it. It knows
// the operations that attention is made of.
#pragma once

#include "tests/cudasim/descriptor.h"

// Notes down what an attribute says about an operation or a graph.
void interpreter_record(Descriptor *self, cudnnBackendAttributeName_t name, int64_t count,
                        const void *values);

Work *interpreter_work(const Plan *plan, const Pack *pack);
