#include "kernels/mpi/host/launcher.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <strings.h>

#include "core/base/path.h"
#include "generated/interface.h"
#include "kernels/mpi/plugin.h"

// Open MPI's, that of MPICH and its kin, then Slurm's. An sbatch script has SLURM_NTASKS too, but is one
// process.
static long launched_count(void) {
    static const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE",
                                            "SLURM_STEP_NUM_TASKS"};
    for (int i = 0; i < COUNT_OF(variables); i++) {
        const char *count = getenv(variables[i]);
        if (count)
            return strtol(count, NULL, 10);
    }
    return getenv("PMIX_RANK") ? -1 : 1; // bare PMIx does not say how many
}

bool launched_with_others(void) {
    const char *wanted = getenv("TRAINER_MPI");
    long count = launched_count();
    return (count > 1 || count == -1) && !(wanted && strcasecmp(wanted, "off") == 0);
}

static MpiEntry *load_plugin(void) {
    static const char *const places[] = {"trainer-mpi.so", "../lib/trainer/trainer-mpi.so", NULL};
    char beside[PATH_MAX];
    const char *path = getenv("TRAINER_MPI_PLUGIN");
    path = path && *path ? path : path_near_program(places, beside);
    // Open MPI's own plug-ins look for its symbols among the global ones.
    void *plugin = path ? dlopen(path, RTLD_NOW | RTLD_GLOBAL) : NULL;
    MpiEntry *entry = plugin ? (MpiEntry *)dlsym(plugin, "trainer_mpi_plugin") : NULL;
    if (!entry)
        refuse("a launcher started several processes, but the MPI plug-in %s%s; 'make mpi' builds it. For "
               "separate runs, set TRAINER_MPI=off",
               path ? "does not load: " : "is missing", path ? dlerror() : "");
    return entry;
}

Transport *launcher_join(void) {
    MpiEntry *entry = load_plugin();
    Transport *transport = entry ? entry(PLUGIN_INTERFACE, error_last) : NULL;
    if (!transport || launched_count() == -1 || transport->count == launched_count())
        return transport;
    refuse("the launcher started %ld processes, but MPI sees %d; build the plug-in with the launcher's own "
           "MPI (make mpi MPICC=PATH), or under Slurm use srun --mpi=pmix",
           launched_count(), transport->count);
    transport->close(transport);
    return NULL;
}
