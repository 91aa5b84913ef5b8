#include "kernels/cpu/kernel.h"

#include <omp.h>

void parallel_for(int threads, int64_t count, Task *task, const void *context) {
    if (threads == 1 || count == 1) {
        for (int64_t index = 0; index < count; index++)
            task(context, index, 0);
        return;
    }
    // The team keeps its full size, because OpenMP ends the threads that a smaller team leaves out. Runs of
    // neighbouring tasks shrink as the work runs out: long ones suit the prefetcher, short ones even the
    // load.
    int64_t next = 0;
#pragma omp parallel
    for (int thread = omp_get_thread_num(); thread < threads;) {
        int64_t run = max64(1, (count - __atomic_load_n(&next, __ATOMIC_RELAXED)) / ((int64_t)3 * threads));
        int64_t begin = __atomic_fetch_add(&next, run, __ATOMIC_RELAXED);
        if (begin >= count)
            break;
        for (int64_t index = begin; index < min64(begin + run, count); index++)
            task(context, index, thread);
    }
}
