// The sums of the gradients over ranks that each keep the whole model.
#pragma once

#include "core/engine/update_setting.h"
#include "core/ops/exchange.h"

// They go in buckets, each of which starts as soon as the backward pass has finished with it. `like` is what
// their attributes share.
bool add_rank_sums(Graph *graph, const UpdateSetting *setting, ExchangeAttributes like);
