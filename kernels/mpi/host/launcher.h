// Whether a launcher such as mpirun or srun started this process, and joining the others if so.
#pragma once

#include "core/ranks/transport.h"

// Whether the environment says that this is one of several processes. TRAINER_MPI=off makes it false.
bool launched_with_others(void);

// Says where the launcher makes a run behave otherwise than its user may expect.
void launcher_note_limits(void);

// Loads the plug-in. It refuses to let the processes go on as separate copies.
Transport *launcher_join(void);
