#include "core/base/binding.h"

#include <omp.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "core/base/environment.h"

static cpu_set_t cpus_in_places(void) {
    cpu_set_t cpus = {0};
    int numbers[CPU_SETSIZE];
    for (int place = 0; place < omp_get_num_places(); place++) {
        const int count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE)
            continue;
        omp_get_place_proc_ids(place, numbers);
        for (int i = 0; i < count; i++)
            CPU_SET((size_t)numbers[i], &cpus);
    }
    return cpus;
}

// OpenMP binds the first thread to the first place before main, and has no call to undo that. The loaders
// would inherit that one CPU, and each rank's team and background validation's would start from it too.
void binding_release(char **arguments) {
    static const char *const variables[] = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                            "KMP_AFFINITY", NULL};
    if (!environment_first(variables).name || omp_get_num_places() == 0)
        return;
    const cpu_set_t cpus = cpus_in_places();
    sched_setaffinity(0, sizeof cpus, &cpus);
    for (const char *const *name = variables; *name; name++)
        unsetenv(*name);
    // Through /proc/self/exe, ps and pkill would know the process as "exe".
    execv((const char *)getauxval(AT_EXECFN), arguments); // NOLINT(performance-no-int-to-ptr)
}
