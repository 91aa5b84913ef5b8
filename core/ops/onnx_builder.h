// The nodes and constants that ops have added, for the code that writes them out.
#pragma once

#include "core/base/protobuf.h"
#include "core/ops/onnx.h"
#include "core/ops/onnx_fields.h"

typedef struct {
    OnnxNode node;
    const char *name; // and that of its output
} NamedNode;

struct Onnx {
    Pool *pool;
    Message *graph;    // marked as broken by any failure
    OnnxValue *values; // by tensor id
    NamedNode *nodes;
    int node_count, name_count;
    const char *layer;
    int time;                      // the longest, where the input is tokens
    const char *present, *lengths; // made when first needed
};

// The fields of an initializer that come before its data.
Message onnx_tensor_header(Pool *pool, const char *name, int type, Shape shape);

// Whether a shape in the file has the time axis of the input, which each call may choose.
bool onnx_has_varying_time(const Onnx *onnx, Shape shape);
