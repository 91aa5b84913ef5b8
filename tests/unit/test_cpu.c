// What the kernels rely on: flushed denormals, and vectors that keep within a row's end.
#include "tests/unit/unit.h"

#include <fenv.h>
#include <float.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/cpu/cpu.h"

// These tests are built once, so they see the vectors that need no compiler flag.
#ifdef __aarch64__
#define ISA_BUILD_neon
#endif
#include "kernels/cpu/simd/vec.h"

enum { THREADS = 3 };

// By its bits, because a comparison would itself take a denormal for zero.
static bool is_zero(Vec value) {
    return ((BitsVec)value)[0] == 0;
}

// Counts a denormal result and a denormal operand in each thread.
static int flushes_in_team(void) {
    static volatile float least = FLT_MIN, denormal = FLT_MIN / 2;
    int flushes = 0;
#pragma omp parallel num_threads(THREADS) reduction(+ : flushes)
    flushes += is_zero(splat(least) / 2) + is_zero(splat(denormal) * 4);
    return flushes;
}

static void every_thread_flushes_denormals(void **state) {
    (void)state;
#pragma omp parallel num_threads(THREADS)
    fesetenv(FE_DFL_ENV);
    assert_int_equal(flushes_in_team(), 0);
    Backend *backend = cpu_open(ISA_PORTABLE, THREADS);
    assert_ok(backend);
    assert_int_equal(flushes_in_team(), 2 * THREADS);
    backend->close(backend);
}

static void some_lanes_stop_at_the_end_of_memory(void **state) {
    (void)state;
    const size_t page = (size_t)getpagesize();
    uint8_t *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    const IntVec numbers = 255 - lane_numbers();
    for (int count = 0; count <= LANES; count++) {
        uint8_t *bytes = pages + page - count;
        float *floats = (float *)(pages + page) - count;
        store_as_bytes(bytes, numbers, count);
        const IntVec integers = load_from_bytes(bytes, count);
        store_some(floats, __builtin_convertvector(numbers, Vec), first_lanes(count));
        const Vec values = load_some(floats, first_lanes(count));
        for (int lane = 0; lane < LANES; lane++) {
            assert_int_equal(integers[lane], lane < count ? numbers[lane] : 0);
            assert_true(values[lane] == (float)integers[lane]);
        }
    }
    munmap(pages, 2 * page);
}

static void the_second_argument_wins_over_a_nan(void **state) {
    (void)state;
    const Vec one = splat(1), nan = splat(NAN);
    assert_true(larger(nan, one)[0] == 1 && smaller(nan, one)[0] == 1);
    assert_true(isnan(larger(one, nan)[0]) && isnan(smaller(one, nan)[0]));
}

int test_cpu(void) {
    const struct CMUnitTest cpu[] = {
        cmocka_unit_test(every_thread_flushes_denormals),
        cmocka_unit_test(some_lanes_stop_at_the_end_of_memory),
        cmocka_unit_test(the_second_argument_wins_over_a_nan),
    };
    return cmocka_run_group_tests(cpu, NULL, NULL);
}
