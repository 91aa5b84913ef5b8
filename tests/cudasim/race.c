#include "tests/cudasim/race.h"

#include "tests/cudasim/fault.h"

#include <stdlib.h>
#include <sys/mman.h>

typedef struct {
    Access access;
    const char *rival;
} Watch;

static Watch watches[256];
static size_t watch_count;

static _Noreturn void report(const char *work, const char *rival, bool rival_writes, const void *address) {
    const Allocation *allocation = allocation_near(address);
    violation("race: %s uses memory that %s %s on another stream or branch, and no event orders them "
              "(offset %td of an allocation of %zu bytes)",
              work, rival, rival_writes ? "writes" : "reads",
              allocation ? (const char *)address - allocation->span.start : 0,
              allocation ? allocation->span.bytes : 0);
}

static void add_watch(Access access, const char *rival) {
    if (watch_count == COUNT_OF(watches))
        return;
    for (size_t i = 0; i < watch_count; i++) {
        Access known = watches[i].access;
        if (known.span.start == access.span.start && known.span.bytes == access.span.bytes &&
            known.writes == access.writes)
            return;
    }
    const Allocation *allocation = allocation_near(access.span.start);
    if (allocation && allocation->object.alive && allocation->object.kind == OBJECT_DEVICE_MEMORY)
        watches[watch_count++] = (Watch){access, rival};
}

static void check_access(const Work *chain, const Work *end, Access theirs, const char *rival) {
    bool has_kernel = false;
    for (const Work *work = chain; work != end; work = work->next) {
        has_kernel |= work->kind == WORK_KERNEL;
        for (int i = 0; i < work->access_count; i++) {
            Access ours = work->accesses[i];
            if ((ours.writes || theirs.writes) && spans_overlap(ours.span, theirs.span))
                report(work->name, rival, theirs.writes,
                       span_holds(ours.span, theirs.span.start) ? theirs.span.start : ours.span.start);
        }
    }
    if (has_kernel && !settings()->skip_work)
        add_watch(theirs, rival);
}

void race_check(const Work *chain, const Work *rival) {
    for (; rival; rival = rival->next)
        for (int i = 0; i < rival->access_count; i++)
            check_access(chain, NULL, rival->accesses[i], rival->name);
}

void race_check_piece(const Work *work, const Work *rival) {
    for (int i = 0; i < rival->access_count; i++)
        check_access(work, work->next, rival->accesses[i], rival->name);
}

static int by_start(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const Span *)a)->start, second = (uintptr_t)((const Span *)b)->start;
    return (first > second) - (first < second);
}

// Buffers in an arena are often neighbours, and one system call serves a whole run of them.
static void protect_watches(size_t first, bool written, int protection) {
    Span pages[COUNT_OF(watches)];
    size_t count = 0;
    for (size_t i = first; i < watch_count; i++)
        if (watches[i].access.writes == written)
            pages[count++] = span_pages(watches[i].access.span);
    qsort(pages, count, sizeof *pages, by_start);
    for (size_t i = 0; i < count;) {
        char *start = pages[i].start, *end = start;
        for (; i < count && pages[i].start <= end; i++)
            if (end < pages[i].start + pages[i].bytes)
                end = pages[i].start + pages[i].bytes;
        span_protect(span_at(start, (size_t)(end - start)), protection);
    }
}

void race_watch(void) {
    if (!watch_count)
        return;
    fault_install_handler();
    memory_open_all();
    protect_watches(0, false, PROT_READ);
    protect_watches(0, true, PROT_NONE);
}

void race_forget_after(size_t kept) {
    if (watch_count == kept)
        return;
    protect_watches(kept, false, PROT_READ | PROT_WRITE);
    protect_watches(kept, true, PROT_READ | PROT_WRITE);
    watch_count = kept;
    race_watch(); // those that stay may share pages with those that went
}

size_t race_watch_count(void) {
    return watch_count;
}

// Reports a fault inside such a watch, and says whether one shares its page.
static bool search_watches(bool written, const char *work, const void *address) {
    bool shares_page = false;
    for (size_t i = 0; i < watch_count; i++) {
        Access access = watches[i].access;
        if (access.writes != written)
            continue;
        if (span_holds(access.span, address))
            report(work, watches[i].rival, written, address);
        shares_page |= span_holds(span_pages(access.span), address);
    }
    return shares_page;
}

bool race_handle_fault(const char *work, const void *address) {
    // On a page that a rival writes, reading faults too, and proves nothing against what rivals only read.
    if (!search_watches(true, work, address) && !search_watches(false, work, address))
        return false;
    span_protect(span_at(address, 1), PROT_READ | PROT_WRITE);
    return true;
}
