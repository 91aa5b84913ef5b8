// What a model keeps in 16 bits, where its device's precision has them.
#pragma once

#include "core/train/engine.h"

// Gives the activations their type, and makes room for the weights in it.
void half_choose_activations(Engine *engine);

// A product's gradients stay as it wrote them, unless something must be added to them: the gradients of
// another pass, another rank or a tied layer.
void half_choose_gradients(Engine *engine, const Batching *batching);
