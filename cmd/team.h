// Becoming one of several ranks, making sure that all have the same job, and ending together.
#pragma once

#include "cmd/job.h"

// Joins the other processes, if a launcher started any.
bool team_join(Invocation *invocation);

// In place of that, for arguments that were refused: one of the launcher's processes then says so for all.
bool team_refuse(Invocation *invocation);

// Starts a rank for each device that the read job lists, unless a launcher has. Then it refuses ranks whose
// configs differ.
bool team_start(Invocation *invocation, const Job *job);

bool team_check_data(Ranks *ranks, const Data *data);

// Refuses devices that cannot work together, and otherwise joins them.
bool team_join_devices(Ranks *ranks, Backend *backend, double timeout);

// Does not return on a rank that failed alone, but prints the error and ends the whole job.
void team_abort_if_alone(Invocation *invocation, bool ok);

// After that, prints the error, once for all ranks, and returns the exit status.
int team_finish(Invocation *invocation, bool ok);
