#include "tests/cudasim/fault.h"

#include "tests/cudasim/race.h"

#include <pthread.h>
#include <signal.h>

static struct sigaction displaced;
static const char *volatile running_work;
static pthread_t device_thread;

void fault_blame(const char *work) {
    device_thread = pthread_self();
    running_work = work;
}

static void explain_in_allocation(const char *culprit, const Allocation *allocation, const char *address) {
    const char *kind = allocation->object.kind == OBJECT_DEVICE_MEMORY ? "device" : "pinned";
    const char *state = !allocation->object.alive                ? "freed "
                        : !span_holds(allocation->span, address) ? "outside its "
                                                                 : "";
    violation("%s touched %s%s memory, at offset %td of an allocation of %zu bytes", culprit, state, kind,
              address - allocation->span.start, allocation->span.bytes);
}

static void on_fault(int signal_number, siginfo_t *info, void *context) {
    (void)context;
    const char *address = info->si_addr;
    const char *work = pthread_equal(pthread_self(), device_thread) ? running_work : NULL;
    if (work && race_handle_fault(work, address))
        return;
    const Allocation *allocation = allocation_near(address);
    if (allocation)
        explain_in_allocation(work ? work : "the host", allocation, address);
    if (work && ((uintptr_t)address & UNREACHABLE_BITS) == UNREACHABLE_BITS)
        violation("%s followed a pointer to memory of the host or of another device (%#jx)", work,
                  (uintmax_t)((uintptr_t)address & ~UNREACHABLE_BITS));
    if (work)
        violation("%s touched %p, which is not device memory", work, (const void *)address);
    // Not ours. The instruction runs again, and faults into the handler that was there before.
    sigaction(signal_number, &displaced, NULL);
}

void fault_install_handler(void) {
    struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK}, before;
    sigaction(SIGSEGV, &ours, &before);
    if (before.sa_sigaction != on_fault)
        displaced = before;
}
