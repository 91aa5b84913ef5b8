// How a batch is shared out, and the exchanges between forked ranks.
#include "tests/unit/unit.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/loader/batching.h"
#include "core/ranks/forked.h"
#include "core/ranks/ranks.h"

// Returns the most samples in a pass.
static int64_t check_shares(const Batching *batching, int samples) {
    int64_t taken = 0, largest = 0;
    for (int rank = 0; rank < batching->ranks; rank++) {
        Range share = batching_share(batching, samples, rank);
        int own = (int)(share.end - share.begin), passes = batching_passes(batching, own);
        assert_int_equal(share.begin, taken);
        assert_in_range(own, 0, batching_share(batching, samples, 0).end);
        assert_true(passes >= 1);
        for (int pass = 0; pass < passes; pass++) {
            Range part = even_share(own, passes, pass);
            assert_false(batching->avoids_lone && samples > 1 && part.end - part.begin == 1);
            largest = max64(largest, part.end - part.begin);
        }
        taken = share.end;
    }
    assert_int_equal(taken, samples);
    return largest;
}

static void shares_tile_the_batch_and_fit_the_largest_pass(void **state) {
    (void)state;
    for (int size = 1; size <= 24; size++)
        for (int last = 1; last <= size; last++)
            for (int i = 0; i < 2 * 5 * 7; i++) {
                Batching batching = {size + last, size, 1 + i / 2 % 5, i % 2, .ranks = 1 + i / 10};
                assert_int_equal(max64(check_shares(&batching, size), check_shares(&batching, last)),
                                 batching_largest_pass(&batching));
            }
}

enum { RANKS = 3, VALUES = 700001 }; // more than the shared memory takes at once

static float term(int rank, int64_t index) {
    return 1 / (float)(1 + (index + rank) % 1000);
}

// In more buckets than the courier can queue, one of which is large.
static bool sums_in_order(Ranks *ranks, float *values) {
    enum { SMALL_BUCKETS = 300 };
    bool ok = true;
    for (int64_t i = 0; i < VALUES; i++)
        values[i] = term(ranks->rank, i);
    for (int64_t i = 0; i < SMALL_BUCKETS; i++)
        ok &= ranks_start(ranks, (Parcel){EXCHANGE_SUM, values + 2 * i, 2 * sizeof(float)});
    ok &= ranks_exchange(ranks, (Parcel){EXCHANGE_SUM, values + 2L * SMALL_BUCKETS,
                                         (VALUES - 2L * SMALL_BUCKETS) * sizeof(float)});
    for (int64_t i = 0; i < VALUES; i++)
        ok &= values[i] == term(0, i) + term(1, i) + term(2, i);
    return ok;
}

static bool broadcasts(Ranks *ranks, float *values) {
    for (int64_t i = 0; i < VALUES; i++)
        values[i] = term(ranks->rank, i);
    bool ok = ranks_broadcast(ranks, values, VALUES * sizeof *values);
    for (int64_t i = 0; i < VALUES; i++)
        ok &= values[i] == term(0, i);
    return ok;
}

static bool hears_the_first_error(Ranks *ranks) {
    return !ranks_agree(ranks, ranks->rank == 0 || refuse("mistake %d", ranks->rank)) &&
           error_last()->kind == ERROR_INPUT && starts_with(error_last()->message, "rank 1 on ") &&
           ends_with(error_last()->message, ": mistake 1");
}

static void say_nothing(void) {
}

// The exit status has a bit for each check that failed on any rank.
static _Noreturn void be_ranks(void) {
    static float values[VALUES];
    Ranks ranks;
    Transport *transport = fork_ranks(RANKS);
    if (!transport || !ranks_open(&ranks, transport, say_nothing))
        _exit(1);
    int failures = ranks.local_rank == ranks.rank && ranks.local_count == RANKS ? 0 : 2, all[RANKS] = {0};
    failures |= sums_in_order(&ranks, values) ? 0 : 4;
    failures |= broadcasts(&ranks, values) ? 0 : 8;
    failures |= hears_the_first_error(&ranks) ? 0 : 16;
    failures |= ranks_gather(&ranks, &failures, sizeof failures, all) ? all[1] | all[2] : 1;
    ranks_close(&ranks);
    _exit(failures);
}

static void forked_ranks_exchange_what_they_should(void **state) {
    (void)state;
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        be_ranks();
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int test_ranks(void) {
    const struct CMUnitTest ranks[] = {
        cmocka_unit_test(shares_tile_the_batch_and_fit_the_largest_pass),
        cmocka_unit_test(forked_ranks_exchange_what_they_should),
    };
    return cmocka_run_group_tests(ranks, NULL, NULL);
}
