#include "tests/cudasim/schedule.h"

#include "tests/cudasim/branches.h"
#include "tests/cudasim/race.h"
#include "tests/cudasim/timing.h"

enum {
    MAX_PENDING = 1024, // a real launch queue fills too
    RING_SIZE = 1280,   // the rest holds finished entries, which may still have rivals to come
};

typedef struct {
    Clock clock; // counts the entry itself
    Work *chain;
} Entry;

typedef struct {
    Entry *ring; // entry N, counted from 1, is at N % RING_SIZE
    bool open;
    bool eager; // runs work as early as it may; otherwise only when something waits for it
} Queue;

static Queue queues[MAX_QUEUES];
static int queue_count;
static Clock issued, finished;
static Clock observed; // what the host knows to be finished, and so precedes all that it queues
static bool stalled;

void clock_merge(Clock *clock, const Clock *other) {
    for (int q = 0; q < queue_count; q++)
        if (clock->ticks[q] < other->ticks[q])
            clock->ticks[q] = other->ticks[q];
    if (clock->time < other->time)
        clock->time = other->time;
}

bool clock_covers(const Clock *clock, const Clock *other) {
    for (int q = 0; q < queue_count; q++)
        if (clock->ticks[q] < other->ticks[q])
            return false;
    return true;
}

// Seed 0 keeps every stream late. That finds the most races, because all rivals are known when work runs.
static bool draw_eagerness(void) {
    return settings()->seed && random_below(2);
}

int schedule_open_queue(void) {
    int q = 0;
    while (q < queue_count && (queues[q].open || finished.ticks[q] < issued.ticks[q]))
        q++;
    if (q == MAX_QUEUES)
        violation("more than %d streams at once are not simulated", MAX_QUEUES);
    if (q == queue_count)
        queues[queue_count++].ring = allocate(RING_SIZE * sizeof(Entry));
    queues[q].open = true;
    queues[q].eager = draw_eagerness();
    return q;
}

void schedule_close_queue(int queue) {
    queues[queue].open = false;
}

static Entry *entry_at(int queue, uint64_t number) {
    return &queues[queue].ring[number % RING_SIZE];
}

static bool can_run(int queue) {
    if (stalled || finished.ticks[queue] == issued.ticks[queue])
        return false;
    const Entry *entry = entry_at(queue, finished.ticks[queue] + 1);
    for (int q = 0; q < queue_count; q++)
        if (q != queue && finished.ticks[q] < entry->clock.ticks[q])
            return false;
    return true;
}

static void check_rivals(int queue, const Entry *entry, int other) {
    uint64_t last = issued.ticks[other], first = entry->clock.ticks[other] + 1;
    if (first + RING_SIZE <= last)
        first = last - RING_SIZE + 1;
    for (uint64_t number = first; number <= last; number++) {
        const Entry *rival = entry_at(other, number);
        if (rival->clock.ticks[queue] >= entry->clock.ticks[queue])
            return;
        race_check(entry->chain, rival->chain);
    }
}

static bool execute(const Work *work) {
    work_execute(work);
    return !stalled;
}

static void run_chain(const Work *chain) {
    if (chain && chain->branches)
        branches_run(chain->branches, execute);
    else
        while (chain && execute(chain))
            chain = chain->next;
}

static void run_next(int queue) {
    const Entry *entry = entry_at(queue, ++finished.ticks[queue]);
    for (int other = 0; other < queue_count; other++)
        if (other != queue)
            check_rivals(queue, entry, other);
    race_watch();
    run_chain(entry->chain);
    race_forget_after(0);
}

// An eager queue if one can run, or else any that the goal needs, or else -1.
static int choose_queue(const Clock *goal) {
    int start = (int)random_below((uint32_t)queue_count), needed = -1;
    for (int i = 0; i < queue_count; i++) {
        int q = (start + i) % queue_count;
        if (queues[q].eager && can_run(q))
            return q;
        if (finished.ticks[q] < goal->ticks[q] && can_run(q))
            needed = q;
    }
    return needed;
}

static void run_until(const Clock *goal) {
    for (int queue = choose_queue(goal); queue >= 0; queue = choose_queue(goal))
        run_next(queue);
    memory_close_all();
}

void schedule_submit(int queue, Clock *clock, Work *chain) {
    clock_merge(clock, &observed);
    clock->ticks[queue] = ++issued.ticks[queue];
    clock->time += chain ? chain->depth * timing_of_piece() : 0;
    clock_merge(&issued, clock);
    Entry *entry = entry_at(queue, issued.ticks[queue]);
    work_release(entry->chain);
    *entry = (Entry){*clock, chain};

    if (random_below(16) == 0)
        queues[queue].eager = draw_eagerness();
    bool full = issued.ticks[queue] - finished.ticks[queue] >= MAX_PENDING;
    run_until(full ? &entry_at(queue, finished.ticks[queue] + MAX_PENDING / 4)->clock : &observed);
}

uint64_t schedule_time_after(const Clock *clock) {
    return clock->time > observed.time ? clock->time : observed.time;
}

bool schedule_has_reached(const Clock *moment) {
    return clock_covers(&finished, moment);
}

void schedule_run_unobserved(void) {
    run_until(&issued);
}

void schedule_stall(void) {
    stalled = true;
}

void schedule_forbid_endless_wait(void) {
    if (stalled)
        violation("%s would wait for ever, because a link has broken", current_call());
}

cudaError_t schedule_wait_for(const Clock *moment) {
    run_until(moment);
    if (!clock_covers(&observed, moment))
        schedule_forbid_endless_wait();
    clock_merge(&observed, moment);
    return device_status();
}

cudaError_t schedule_wait_for_all(void) {
    return schedule_wait_for(&issued);
}

cudaError_t schedule_poll(const Clock *moment) {
    if (!schedule_has_reached(moment) && random_below(4))
        return cudaErrorNotReady;
    run_until(moment);
    return stalled ? cudaErrorNotReady : schedule_wait_for(moment);
}
