// A model's ops as the fields of an ONNX graph.
#pragma once

#include "core/base/protobuf.h"
#include "core/layers/model.h"

// Adds all but the initializers of the parameters, which the nodes know by their names in a checkpoint.
bool onnx_graph_write(const Model *model, const Tensor *input, Message *graph);
