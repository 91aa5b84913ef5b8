// Moves a model's tensors between the device and safetensors files, in PyTorch's layout.
// They travel a piece at a time, so saving and loading add next to nothing to a run's memory.
#pragma once

#include "core/engine/engine.h"
#include "core/store/safetensors.h"

// All but `init: whiten`, which needs the data.
bool weights_initialise(Engine *engine, uint64_t seed);
bool weights_initialise_one(Engine *engine, const Parameter *parameter, uint64_t seed);

// `values` are in PyTorch's order.
bool weights_set(Engine *engine, const Parameter *parameter, const float *values);

// Whether a tensor lies under one of the names in `skip`, which may be NULL.
bool weights_skip(const Node *skip, const char *name);

// Refuses one of those names, if no parameter lies under it.
bool weights_check_skipped(const Model *model, const Node *name);

// Every tensor of the model must be in the file and every tensor of the file in the model, apart from
// those under a name in `skip` (a list, or NULL), `state.*` and `num_batches_tracked`.
bool weights_check(const Model *model, const Safetensors *stored, const Node *skip);
bool weights_load(Engine *engine, const Safetensors *stored, const Node *skip);
bool weights_load_copy(Engine *engine, const Safetensors *stored, int copy); // of a model that has several
bool weights_load_state(Engine *engine, const Safetensors *stored);

// For an engine that does not train: the file's moving averages, where it has any, in place of its weights.
bool weights_load_validated(Engine *engine, const Safetensors *stored);

// With state, the file gets all that a resume needs. Without, it gets the weights that are validated.
bool weights_declare(const Engine *engine, SafetensorsWriter *writer, bool with_state);

// Fails at a value that is not finite, and then sets `*diverged`.
bool weights_write(Engine *engine, SafetensorsWriter *writer, bool with_state, bool *diverged);
