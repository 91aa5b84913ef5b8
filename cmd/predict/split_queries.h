// The samples of a split as queries, each with its truth.
#pragma once

#include "core/heads/outputs.h"
#include "datasets/common/queries.h"

// `queries->known` describes whole samples, also of a series. The last batch is answered too.
bool queries_read_split(Queries *queries, const Split *split, const Heads *heads);
