// `check --data`: what the data holds, and what is wrong with it.
#pragma once

#include "cmd/command.h"
#include "datasets/dataset/data.h"

// The data has been opened with `inspects`. Problems that would stop a run are an error, after the report.
bool report_data(const Invocation *invocation, const Data *data);
