// What an evaluation says of each class, beside its metrics.
#pragma once

#include "core/heads/scores.h"
#include "core/report/event.h"

// Those of several outputs go under `outputs`.
void event_add_details(Event *event, const Heads *heads, const Totals *totals);
