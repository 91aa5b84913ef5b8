#include "tests/unit/unit.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/file.h"
#include "core/base/machine.h"
#include "core/base/number.h"
#include "core/base/path.h"
#include "core/base/pool.h"
#include "core/base/random.h"

static void permutations_hit_every_place_once(void **state) {
    (void)state;
    static const int64_t counts[] = {1, 2, 3, 63, 64, 65, 1000, 4097};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        bool seen[4097] = {0};
        for (int64_t index = 0; index < counts[i]; index++) {
            int64_t place = random_permute((uint64_t)i, index, counts[i]);
            assert_in_range(place, 0, counts[i] - 1);
            assert_false(seen[place]);
            seen[place] = true;
        }
    }
}

static void permutations_favour_no_place(void **state) {
    (void)state;
    enum { COUNT = 10, KEYS = 20000 };
    int hits[COUNT] = {0};
    for (uint64_t key = 0; key < KEYS; key++)
        hits[random_permute(random_bits(0, key), 3, COUNT)]++;
    for (int place = 0; place < COUNT; place++) // 2,000 are expected, give or take 42
        assert_in_range(hits[place], 1800, 2200);
}

static void shares_are_even_and_complete(void **state) {
    (void)state;
    for (int64_t total = 0; total < 40; total++)
        for (int64_t parts = 1; parts < 9; parts++)
            for (int64_t index = 0; index < parts; index++) {
                Range share = even_share(total, parts, index);
                assert_in_range(share.end - share.begin, total / parts, divide_up(total, parts));
                assert_int_equal(share.end,
                                 index + 1 < parts ? even_share(total, parts, index + 1).begin : total);
            }
    assert_int_equal(even_share(33, 2, 0).end, 17);
}

static void stored_numbers_read_exactly(void **state) {
    (void)state;
    const uint16_t halves[] = {0x3c00, 0xc100, 0x0001, 0x7bff, 0x7c00};
    const double values[] = {1, -2.5, 0x1p-24, 65504, INFINITY};
    for (int i = 0; i < COUNT_OF(halves); i++)
        assert_true(number_at((NumberType){NUMBER_FLOAT, 2}, halves, i) == values[i]);
    for (uint32_t bits = 0; bits <= 0xffff; bits++)
        for (NumberType type = {NUMBER_FLOAT, 2}; type.kind <= NUMBER_BFLOAT; type.kind++) {
            uint16_t stored = 0;
            float value = (float)number_at(type, &bits, 0);
            number_store(type, &stored, 0, value);
            assert_true(stored == bits || isnan(value) || fpclassify(value) == FP_SUBNORMAL || value == 0);
        }
    assert_true(number_at((NumberType){NUMBER_BFLOAT, 2}, &(uint16_t){0xc020}, 0) == -2.5);
    assert_true(number_at((NumberType){NUMBER_SIGNED, 2, true}, "\xff\xfe", 0) == -2);
    assert_true(number_at((NumberType){NUMBER_UNSIGNED, 2, true}, "\xff\xfe", 0) == 65534);
    assert_true(number_at((NumberType){NUMBER_FLOAT, 4, true}, "\x3f\xc0\0\0", 0) == 1.5);
}

static void printed_numbers_read_back_the_same(void **state) {
    (void)state;
    for (uint64_t i = 0; i < 1000; i++) {
        double value = ldexp(random_normal(1, i), (int)random_below(2, i, 200) - 100), read = 0;
        assert_true(parse_number(format_exact(value).text, &read) && read == value);
    }
    assert_string_equal(format_exact(1e-8).text, "1.0e-08");
    assert_string_equal(format_count(-33646666).text, "-33,646,666");
    assert_string_equal(format_duration(185).text, "3m05s");
    assert_string_equal(format_bytes(1536).text, "1.5 KB");
}

static void a_pool_refuses_sizes_that_overflow(void **state) {
    (void)state;
    Pool pool = {0};
    assert_null(pool_alloc(&pool, SIZE_MAX / 2, 4));
    assert_int_equal(error_last()->kind, ERROR_SYSTEM);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

// `files` holds paths and contents in turn.
static CgroupRoom room_with(const char *const *files) {
    Pool pool = {0};
    char root[] = "/tmp/trainer-cgroup-XXXXXX";
    assert_non_null(mkdtemp(root));
    for (const char *const *file = files; *file; file += 2) {
        assert_ok(folder_create(pool_format(&pool, "%s/%.*s", root, (int)(path_name(*file) - *file), *file)));
        assert_ok(file_replace(pool_format(&pool, "%s/%s", root, *file), file[1]));
    }
    CgroupRoom room = machine_cgroup_room(root);
    assert_int_equal(nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
    pool_free(&pool);
    return room;
}

static void the_tightest_cgroup_counts(void **state) {
    (void)state;
    // clang-format off
    CgroupRoom version2 = room_with((const char *[]){
        "proc/self/cgroup", "0::/job/step\n",
        "sys/fs/cgroup/job/step/memory.max", "max\n",
        "sys/fs/cgroup/job/step/cpu.max", "250000 100000\n",
        "sys/fs/cgroup/job/memory.max", "9000\n",
        "sys/fs/cgroup/job/memory.high", "8000\n",
        "sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 5000\nshmem 200\n",
        "sys/fs/cgroup/job/cpu.max", "max 100000\n", NULL});
    CgroupRoom version1 = room_with((const char *[]){
        "proc/self/cgroup", "5:cpuset:/\n4:memory:/slurm/job\n3:cpu,cpuacct:/docker/unseen\n0::/\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n",
        "sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes", "7000\n",
        "sys/fs/cgroup/memory/slurm/job/memory.stat", "rss 1\ntotal_rss 500\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n", NULL});
    // clang-format on
    CgroupRoom none = room_with((const char *[]){"proc/self/cgroup", "0::/\n", NULL});
    assert_true(version2.bytes == 6800 && version2.cpus == 2.5);
    assert_true(version1.bytes == 6500 && version1.cpus == 3);
    assert_true(isinf(none.bytes) && isinf(none.cpus));
}

int test_base(void) {
    const struct CMUnitTest base[] = {
        cmocka_unit_test(permutations_hit_every_place_once),
        cmocka_unit_test(permutations_favour_no_place),
        cmocka_unit_test(shares_are_even_and_complete),
        cmocka_unit_test(stored_numbers_read_exactly),
        cmocka_unit_test(printed_numbers_read_back_the_same),
        cmocka_unit_test(a_pool_refuses_sizes_that_overflow),
        cmocka_unit_test(the_tightest_cgroup_counts),
    };
    return cmocka_run_group_tests(base, NULL, NULL);
}
