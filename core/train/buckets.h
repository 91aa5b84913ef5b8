// Gradients go to the other ranks in buckets, each as soon as the backward pass has filled it.
#pragma once

#include "core/train/pass.h"

// Puts the sums over the ranks among the backward ops.
bool buckets_add(Graph *graph, const Engine *engine, PassKind kind);
