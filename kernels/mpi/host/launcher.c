#include "kernels/mpi/host/launcher.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "core/base/environment.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "generated/interface.h"
#include "kernels/mpi/plugin.h"

enum { UNKNOWN_COUNT = -1 };

static long number_in(Variable variable) {
    return variable.value ? strtol(variable.value, NULL, 10) : 0;
}

// The shell of `srun --pty` is task 0 of its step, and what is typed there inherits the step's variables. So
// does the task of a further srun, but it, or the script that wraps it, leads its process group, whereas an
// interactive shell gives each command a new group.
static bool typed_in_slurm_shell(void) {
    const long task = number_in(ENVIRONMENT_FIRST("SLURM_TASK_PID"));
    const bool is_task = task > 0 && (task == getpid() || task == getpgrp());
    const bool under_mpirun =
        ENVIRONMENT_FIRST("OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "MPI_LOCALNRANKS").name;
    return getenv("SLURM_PTY_PORT") && number_in(ENVIRONMENT_FIRST("SLURM_PROCID")) == 0 && !is_task &&
           !under_mpirun;
}

// Bare PMIx, and PMI over a port, give a rank but no count.
static Variable bare_rank(void) {
    return ENVIRONMENT_FIRST("PMIX_RANK", "PMI_RANK", "PMI_ID");
}

// Open MPI's, that of MPICH and its kin, then Slurm's. An sbatch script has SLURM_NTASKS too, but is one
// process.
static long launched_count(void) {
    const Variable count =
        ENVIRONMENT_FIRST("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS");
    if (typed_in_slurm_shell())
        return 1;
    return count.name ? number_in(count) : bare_rank().name ? UNKNOWN_COUNT : 1;
}

// DeepSpeed, Accelerate and Kubeflow set torchrun's variables too. So do some wrappers under mpirun or srun,
// where MPI still joins the processes; only torchrun itself names its run.
static bool launched_for_pytorch(void) {
    return number_in(ENVIRONMENT_FIRST("WORLD_SIZE")) > 1 && ENVIRONMENT_FIRST("RANK", "LOCAL_RANK").name &&
           (getenv("TORCHELASTIC_RUN_ID") || launched_count() == 1);
}

bool launched_with_others(void) {
    const char *wanted = getenv("TRAINER_MPI");
    const long count = launched_count();
    return (count > 1 || count == UNKNOWN_COUNT || launched_for_pytorch()) &&
           !(wanted && strcasecmp(wanted, "off") == 0);
}

void launcher_note_limits(void) {
    const long tasks = number_in(ENVIRONMENT_FIRST("SLURM_STEP_NUM_TASKS"));
    if (typed_in_slurm_shell() && tasks > 1)
        note("this run is one process, in a shell that has %ld of Slurm's tasks; "
             "srun --overlap starts one for each",
             tasks);
    if (getenv("PRTE_LAUNCHED"))
        note("after Ctrl-C or SIGTERM this mpirun leaves 0.25s, which may be too short to save; send it "
             "SIGUSR1 to pause");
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

static bool sees_all(const Transport *transport) {
    const long count = launched_count(), rank = number_in(bare_rank());
    if (count == UNKNOWN_COUNT ? rank < transport->count : count == transport->count)
        return true;
    return refuse(
        "the launcher started %s%ld processes, but MPI sees %d; build the plug-in with the launcher's "
        "own MPI (make mpi MPICC=PATH), or under Slurm use srun --mpi=pmix",
        count == UNKNOWN_COUNT ? "at least " : "", count == UNKNOWN_COUNT ? rank + 1 : count,
        transport->count);
}

Transport *launcher_join(void) {
    if (launched_for_pytorch()) {
        refuse(
            "torchrun, or a launcher like it, started %s processes (WORLD_SIZE), and each would train alone; "
            "start trainer once with device=[cuda:0,cuda:1], or with mpirun or srun. For separate runs, set "
            "TRAINER_MPI=off",
            getenv("WORLD_SIZE"));
        return NULL;
    }
    MpiEntry *entry = load_plugin();
    Transport *transport = entry ? entry(PLUGIN_INTERFACE, error_last) : NULL;
    if (!transport || sees_all(transport))
        return transport;
    transport->close(transport);
    return NULL;
}
