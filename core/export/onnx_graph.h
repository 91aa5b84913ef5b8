// A model's ops as the fields of an ONNX graph. This is the other side of core/ops/onnx.h.
#pragma once

#include "core/base/protobuf.h"
#include "core/layers/model.h"

// Adds all but the initializers of the parameters, which the nodes know by their names in a checkpoint.
bool onnx_graph_write(const Model *model, const Tensor *input, Message *graph);

// The fields of an initializer that come before its data.
Message onnx_tensor_header(Pool *pool, const char *name, int type, Shape shape);
