#include "tests/cudasim/branches.h"

#include "tests/cudasim/race.h"

typedef struct {
    int queue;
    const Work **pieces;
    uint64_t count, done;
    bool eager; // in this launch
} Branch;

struct Branches {
    Branch all[MAX_QUEUES]; // the origin is first
    int count;
    bool checked;
    const Work *pieces[];
};

Branches *branches_create(const Work *chain, int origin_queue) {
    uint64_t counts[MAX_QUEUES] = {0}, total = 0;
    for (const Work *work = chain; work; work = work->next, total++)
        counts[work->place->queue]++;
    if (!chain || counts[chain->place->queue] == total)
        return NULL;
    Branches *branches = allocate(sizeof *branches + total * sizeof *branches->pieces);
    const Work **next = branches->pieces;
    for (int i = 0; i < MAX_QUEUES; i++) {
        int queue = (origin_queue + i) % MAX_QUEUES;
        if (i && !counts[queue])
            continue;
        branches->all[branches->count++] = (Branch){.queue = queue, .pieces = next, .count = counts[queue]};
        for (const Work *work = chain; work; work = work->next)
            if (work->place->queue == queue)
                *next++ = work;
    }
    return branches;
}

// A branch that this unfinished one's next piece still waits for, or NULL.
static Branch *blocker_of(Branches *branches, const Branch *branch) {
    const Clock *clock = &branch->pieces[branch->done]->place->clock;
    for (Branch *other = branches->all; other < branches->all + branches->count; other++)
        if (other != branch && other->done < clock->ticks[other->queue])
            return other;
    return NULL;
}

// An eager branch that can run, or else what the first unfinished branch needs. NULL at the end.
static Branch *choose_branch(Branches *branches) {
    Branch *chosen = NULL;
    for (Branch *branch = branches->all; branch < branches->all + branches->count; branch++) {
        if (branch->done == branch->count)
            continue;
        if (branch->eager && !blocker_of(branches, branch))
            return branch;
        if (!chosen)
            chosen = branch;
    }
    for (Branch *blocker = chosen; blocker; blocker = blocker_of(branches, chosen))
        chosen = blocker;
    return chosen;
}

static void check_rivals(const Work *work, const Branch *other) {
    const Place *place = work->place;
    for (uint64_t i = place->clock.ticks[other->queue]; i < other->count; i++) {
        const Work *rival = other->pieces[i];
        if (rival->place->clock.ticks[place->queue] >= place->clock.ticks[place->queue])
            return;
        race_check_piece(work, rival);
    }
}

void branches_run(Branches *branches, bool (*execute)(const Work *work)) {
    for (int i = 0; i < branches->count; i++) {
        branches->all[i].done = 0;
        branches->all[i].eager = i && settings()->seed && random_below(2);
    }
    // Arguments are frozen, so later launches would pay for protecting pages and find little more.
    int to_check = branches->checked ? 0 : branches->count;
    branches->checked = true;
    size_t outer_watches = race_watch_count();
    bool goes_on = true;
    for (Branch *branch = choose_branch(branches); branch && goes_on; branch = choose_branch(branches)) {
        const Work *work = branch->pieces[branch->done++];
        for (const Branch *other = branches->all; other < branches->all + to_check; other++)
            if (other != branch)
                check_rivals(work, other);
        if (race_watch_count() > outer_watches)
            race_watch();
        goes_on = execute(work);
        race_forget_after(outer_watches);
    }
}
