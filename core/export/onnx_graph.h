// A network's ops as the fields of an ONNX graph.
#pragma once

#include "core/base/protobuf.h"
#include "core/engine/network.h"

// A lone input is `input`, and an output that the config does not name is `output`.
// Those of later folds start with the fold's name.
const char *onnx_parameter_name(Pool *pool, const Parameter *parameter);

const char *onnx_input_name(const Network *network, int index);
int onnx_output_count(const Network *network);
Shape onnx_output_shape(const Network *network, int index); // for a batch of one
const char *onnx_output_name(const Network *network, int index);

// Adds all but the initializers of the parameters, which the nodes know by their names in a checkpoint.
bool onnx_graph_write(const Network *network, Message *graph);
