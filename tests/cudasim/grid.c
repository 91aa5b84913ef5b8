#include "tests/cudasim/grid.h"

#include "tests/cudasim/base.h"
#include "tests/cudasim/fiber.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { LANES = 32 };

typedef struct {
    uint3 index;
    Fiber *fiber; // only while it waits; other threads run one after another on whichever fiber is free
    uint32_t mask;
    int source_lane;
    uint64_t offered, received;
} Thread;

// Sets of lanes. One that is in none of them is running, or has returned.
typedef struct {
    uint32_t ready, exchanging, at_barrier;
} Warp;

// A walk round 0 to count - 1, from anywhere and in either direction.
typedef struct {
    uint64_t count, position, step, remaining;
} Walk;

// Fibers that no thread is using.
typedef struct {
    Fiber *(*create)(void (*main)(void));
    Fiber **idle;
    size_t count, capacity;
} Pool;

CudasimPlace cudasim_place;

static Grid grid;
static Thread threads[MAX_BLOCK_THREADS], *running;
static Warp warps[MAX_BLOCK_THREADS / LANES];
static unsigned thread_count, warp_count;
static Walk block_walk, warp_walk;
static unsigned lane_rotation;
static bool lanes_descend;
static const char *barrier_file; // NULL while nobody waits
static int barrier_line;
static bool barrier_spans_grid;

static Fiber **parked; // in a cooperative launch, of each thread that has been at the grid's barrier
static uint64_t parked_blocks;

static Fiber *host_fiber, *running_fiber;
static Pool guarded = {.create = fiber_create}, packed = {.create = fiber_create_packed}, *pool;

static Walk walk_begin(uint64_t count) {
    assert(count > 0);
    return (Walk){count, random_below(UINT32_MAX) % count, random_below(2) ? 1 : count - 1, count - 1};
}

static bool walk_advance(Walk *walk) {
    if (!walk->remaining)
        return false;
    walk->remaining--;
    walk->position += walk->step;
    if (walk->position >= walk->count)
        walk->position -= walk->count;
    return true;
}

static void begin_round(void) {
    warp_walk = walk_begin(warp_count);
    lane_rotation = random_below(LANES);
    lanes_descend = random_below(2);
    barrier_file = NULL;
    barrier_spans_grid = false;
}

static void begin_block(void) {
    uint64_t block = block_walk.position, row = block / grid.grid_size.x;
    cudasim_place.block = (uint3){(unsigned)(block % grid.grid_size.x), (unsigned)(row % grid.grid_size.y),
                                  (unsigned)(row / grid.grid_size.y)};
    for (unsigned w = 0; w < warp_count; w++)
        warps[w] = (Warp){.ready = UINT32_MAX};
    warps[warp_count - 1].ready >>= -thread_count % LANES;
    for (unsigned t = 0; parked && t < thread_count; t++)
        threads[t].fiber = parked[block * thread_count + t];
    begin_round();
}

static void park_block(void) {
    for (unsigned t = 0; t < thread_count; t++) {
        if (!(warps[t / LANES].at_barrier >> t % LANES & 1))
            violation("divergent grid barrier: thread %u of a block returns while others wait at %s:%d", t,
                      barrier_file, barrier_line);
        parked[block_walk.position * thread_count + t] = threads[t].fiber;
    }
    parked_blocks++;
}

// The block has returned or is at the grid's barrier. Begins another, unless the grid is finished.
static bool leave_block(void) {
    if (barrier_spans_grid)
        park_block();
    if (!walk_advance(&block_walk)) {
        if (!parked_blocks)
            return false;
        if (parked_blocks < block_walk.count)
            violation("divergent grid barrier: %ju of %ju blocks wait for others that have returned",
                      (uintmax_t)parked_blocks, (uintmax_t)block_walk.count);
        parked_blocks = 0;
        block_walk = walk_begin(block_walk.count);
    }
    begin_block();
    return true;
}

// Threads that have returned are not waited for.
static void release_barrier(void) {
    for (unsigned w = 0; w < warp_count; w++)
        warps[w] = (Warp){.ready = warps[w].at_barrier};
    begin_round();
}

static uint32_t lanes_exchanging_with(uint32_t mask, const Warp *warp, const Thread *lanes) {
    uint32_t group = 0;
    for (int lane = 0; lane < LANES; lane++)
        group |= (uint32_t)(lanes[lane].mask == mask) << lane;
    return group & warp->exchanging;
}

// Completes one shuffle whose lanes have all arrived. A lane that takes no part supplies poison.
static void finish_exchange(Warp *warp, Thread *lanes) {
    for (uint32_t left = warp->exchanging; left; left &= left - 1) {
        uint32_t mask = lanes[__builtin_ctz(left)].mask, group = lanes_exchanging_with(mask, warp, lanes);
        if (group != (mask & (warp->exchanging | warp->at_barrier)))
            continue;
        for (uint32_t rest = group; rest; rest &= rest - 1) {
            Thread *thread = &lanes[__builtin_ctz(rest)];
            thread->received = group >> thread->source_lane & 1 ? lanes[thread->source_lane].offered : ~0ull;
        }
        warp->exchanging &= ~group;
        warp->ready = group;
        return;
    }
    violation("divergent shuffle: lanes %#x wait for others that use another mask or are at a barrier (%#x)",
              warp->exchanging, warp->at_barrier);
}

static unsigned take_lane(Warp *warp) {
    uint32_t rotated = warp->ready >> lane_rotation | warp->ready << (-lane_rotation % LANES);
    int first = lanes_descend ? LANES - 1 - __builtin_clz(rotated) : __builtin_ctz(rotated);
    unsigned lane = ((unsigned)first + lane_rotation) % LANES;
    warp->ready &= ~(1u << lane);
    return lane;
}

// Makes some lane of the current warp ready, unless the grid is finished.
static bool find_ready_warp(void) {
    while (!warps[warp_walk.position].ready) {
        if (warps[warp_walk.position].exchanging)
            finish_exchange(&warps[warp_walk.position], &threads[warp_walk.position * LANES]);
        else if (walk_advance(&warp_walk))
            continue;
        else if (barrier_file && !barrier_spans_grid)
            release_barrier();
        else if (!leave_block())
            return false;
    }
    return true;
}

static inline void choose_thread(void) {
    if (!warps[warp_walk.position].ready && !find_ready_warp()) {
        running = NULL;
        return;
    }
    running = &threads[warp_walk.position * LANES + take_lane(&warps[warp_walk.position])];
    cudasim_place.thread = running->index;
}

static void switch_to(Fiber *fiber) {
    Fiber *from = running_fiber;
    running_fiber = fiber;
    if (fiber != from)
        fiber_switch(from, fiber);
}

static void fiber_main(void) {
    for (;;) {
        grid.invoke(grid.kernel, grid.arguments);
        choose_thread();
        if (running && !running->fiber)
            continue;
        pool->idle[pool->count++] = running_fiber;
        switch_to(running ? running->fiber : host_fiber);
    }
}

static Fiber *idle_fiber(void) {
    return pool->count ? pool->idle[--pool->count] : pool->create(fiber_main);
}

// Between launches, when all its fibers are idle.
static void use_pool(Pool *chosen, size_t live_threads) {
    pool = chosen;
    if (pool->capacity >= live_threads)
        return;
    Fiber **idle = allocate(live_threads * sizeof *idle);
    for (size_t i = 0; i < pool->count; i++)
        idle[i] = pool->idle[i];
    free(pool->idle);
    pool->idle = idle;
    pool->capacity = live_threads;
}

static void suspend(void) {
    Thread *self = running;
    self->fiber = running_fiber;
    choose_thread();
    assert(running); // this thread, at the least, is unfinished
    switch_to(running->fiber ? running->fiber : idle_fiber());
    self->fiber = NULL;
}

static uint32_t running_lane_bit(void) {
    if (!running)
        violation("the host called a barrier or a shuffle");
    return 1u << (size_t)(running - threads) % LANES;
}

void cudasim_barrier(const char *file, int line) {
    if (barrier_file && (line != barrier_line || (file != barrier_file && strcmp(file, barrier_file) != 0)))
        violation("divergent barrier: threads of one block wait at %s:%d and at %s:%d", barrier_file,
                  barrier_line, file, line);
    barrier_file = file;
    barrier_line = line;
    warps[warp_walk.position].at_barrier |= running_lane_bit();
    suspend();
}

// Blocks may meet from different places in the source, but the threads of one block may not.
void cudasim_grid_barrier(const char *file, int line) {
    if (!grid.cooperative)
        violation("the grid barrier at %s:%d is outside a cooperative launch", file, line);
    barrier_spans_grid = true;
    cudasim_barrier(file, line);
}

uint64_t cudasim_exchange(uint32_t mask, uint64_t offered, int source_lane) {
    uint32_t lane_bit = running_lane_bit();
    if (!(mask & lane_bit))
        violation("lane %d shuffles with the mask %#x, which leaves it out", __builtin_ctz(lane_bit), mask);
    running->mask = mask;
    running->offered = offered;
    running->source_lane = source_lane;
    warps[warp_walk.position].exchanging |= lane_bit;
    suspend();
    return running->received;
}

void grid_run(const Grid *launched) {
    grid = *launched;
    uint3 size = grid.block_size;
    cudasim_place.block_size = size;
    cudasim_place.grid_size = grid.grid_size;
    thread_count = 0;
    for (unsigned z = 0; z < size.z; z++)
        for (unsigned y = 0; y < size.y; y++)
            for (unsigned x = 0; x < size.x; x++)
                threads[thread_count++].index = (uint3){x, y, z};
    warp_count = (thread_count + LANES - 1) / LANES;
    block_walk = walk_begin((uint64_t)grid.grid_size.x * grid.grid_size.y * grid.grid_size.z);
    size_t live_threads = thread_count * (grid.cooperative ? block_walk.count : 1);
    use_pool(grid.cooperative ? &packed : &guarded, live_threads);
    parked = grid.cooperative ? allocate(live_threads * sizeof *parked) : NULL;
    begin_block();
    choose_thread();

    if (!host_fiber)
        running_fiber = host_fiber = fiber_create(NULL);
    switch_to(idle_fiber());
    free(parked);
}
