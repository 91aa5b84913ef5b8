// The border between the program and the MPI plug-in, which only a job under a launcher loads.
#pragma once

#include "core/ranks/transport.h"

// The one symbol that the plug-in exports. `interface` is a checksum of the headers that both sides were
// built with. `errors` is the program's error_last.
typedef Transport *MpiEntry(const char *interface, Error *(*errors)(void));
MpiEntry trainer_mpi_plugin;
