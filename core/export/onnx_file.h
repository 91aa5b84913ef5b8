// Writes a checkpoint as an ONNX file. Checkpoints and ONNX both have PyTorch's layouts, so the weights go
// from one file to the other a piece at a time.
#pragma once

#include "core/store/checkpoint.h"

// `network` is built from the checkpoint's config. `*bytes` gets the file's size.
bool onnx_export(const Network *network, const Checkpoint *checkpoint, const char *path, int64_t *bytes);
