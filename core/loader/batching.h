// How an epoch is cut into batches, a batch among the ranks and a rank's share into passes.
#pragma once

#include "core/base/common.h"

typedef struct {
    int64_t samples; // in an epoch, less any that are left out
    int batch_size, micro_batch;
    bool avoids_lone; // batch norm needs two samples in a pass
    int rank, ranks;  // 0 ranks is one
    bool has_streams; // each place in a batch follows one stream, which must stay with its rank
    int least_room;   // samples that a pass's memory holds, to match programs planned for other batches
} Batching;

static inline int64_t batching_steps(const Batching *batching) {
    return divide_up(batching->samples, batching->batch_size);
}

// Over all ranks. `step` may lie in any epoch.
static inline int batching_samples(const Batching *batching, int64_t step) {
    return (int)min64(batching->batch_size,
                      batching->samples - step % batching_steps(batching) * batching->batch_size);
}

// The ranks that get a share of a batch.
static inline int batching_sharers(const Batching *batching, int samples) {
    return (int)clamp64(batching->avoids_lone ? samples / 2 : samples, 1, max64(batching->ranks, 1));
}

// A rank's places in a batch of this many samples. It may get none.
static inline Range batching_share(const Batching *batching, int samples, int rank) {
    int whole = batching->has_streams ? batching_samples(batching, 0) : samples,
        sharers = batching_sharers(batching, whole);
    if (rank >= sharers || sharers == 1)
        return (Range){rank ? samples : 0, samples};
    Range share = even_share(whole, sharers, rank);
    return (Range){min64(share.begin, samples), min64(share.end, samples)};
}

// For a rank's share. An empty one still has a pass, in which the rank joins the update.
static inline int batching_passes(const Batching *batching, int samples) {
    int64_t passes = divide_up(samples, batching->micro_batch);
    return (int)clamp64(batching->avoids_lone ? samples / 2 : passes, 1, max64(passes, 1));
}

// The samples in a rank's first pass of a batch, which is its largest.
static inline int64_t batching_first_pass(const Batching *batching, int samples, int rank) {
    const Range share = batching_share(batching, samples, rank);
    return divide_up(share.end - share.begin, batching_passes(batching, (int)(share.end - share.begin)));
}

// The most samples in any pass of any rank. A smaller share can have larger passes.
static inline int batching_largest_pass(const Batching *batching) {
    int64_t largest = batching->has_streams ? min64(batching->micro_batch, batching_samples(batching, 0)) : 0;
    const int batches[] = {batching_samples(batching, 0),
                           batching_samples(batching, batching_steps(batching) - 1)};
    for (int i = 0; i < COUNT_OF(batches); i++) {
        const int last_rank = batching_sharers(batching, batches[i]) - 1;
        largest = max64(largest, batching_first_pass(batching, batches[i], 0));
        largest = max64(largest, batching_first_pass(batching, batches[i], last_rank));
    }
    return (int)largest;
}

// As events report it: the most that a pass may have, which even shares need not reach.
static inline int batching_micro_batch(const Batching *batching) {
    return (int)min64(batching->batch_size, max64(batching->micro_batch, batching_largest_pass(batching)));
}

// The samples of a full batch that fall to rank 0, which never has fewer than another.
static inline int batching_largest_share(const Batching *batching) {
    return (int)batching_share(batching, batching_samples(batching, 0), 0).end;
}
