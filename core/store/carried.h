// The state that stateful layers hand from one window of a stream to the next, as a resume needs it.
#pragma once

#include "core/engine/engine.h"
#include "core/store/safetensors.h"

// Each rank has only that of its own streams. This gives every rank all of it.
bool carried_gather(Engine *engine, const Batching *batching);

// These do nothing for a model that carries nothing.
bool carried_declare(const Engine *engine, SafetensorsWriter *writer);
bool carried_write(Engine *engine, SafetensorsWriter *writer);
bool carried_load(Engine *engine, const Safetensors *stored);
