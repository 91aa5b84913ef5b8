// What the kernels rely on: flushed denormals, vectors that keep within a row's end, and balanced operands.
#include "tests/unit/unit.h"

#include <fenv.h>
#include <float.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/random.h"
#include "core/graph/program.h"
#include "core/ops/dense.h"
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

enum { SIDE = 200, ZERO_ROW = 3, NAN_ROW = 5 };

// y = x * weight^T
typedef struct {
    float x[SIDE][SIDE], weight[SIDE][SIDE], y[SIDE][SIDE];
} Square;

static void multiply_in_pairs(Isa isa, Square *square) {
    Pool pool = {0};
    Graph graph = {&pool};
    Backend *backend = cpu_open(isa, 1);
    Tensor *tensors[3];
    Program program;
    for (int i = 0; i < COUNT_OF(tensors); i++)
        assert_ok(tensors[i] = graph_tensor(&graph, (Tensor){DIMS(SIDE, SIDE), .storage = STORAGE_CONSTANTS,
                                                             .offset = i * (int64_t)sizeof square->x}));
    const DenseAttributes hints = {.reads_states = true};
    assert_ok(backend &&
              graph_append(&graph, (Op){&dense_op, &hints, {tensors[0], tensors[1]}, {tensors[2]}}));
    backend->has_spare_adders = true;
    assert_ok(program_compile(&program, &graph, backend));
    assert_string_equal(program.list.calls->algorithm, "paired product");
    Memory memory = {
        {[STORAGE_ARENA] = backend->allocate(backend, program.arena_bytes), [STORAGE_CONSTANTS] = square}};
    assert_ok(memory.base[STORAGE_ARENA] && program_run(&program, &memory));
    backend->release(backend, memory.base[STORAGE_ARENA], program.arena_bytes);
    program_free(&program);
    backend->close(backend);
    pool_free(&pool);
}

static double dot(const float *a, const float *b) {
    double sum = 0;
    for (int i = 0; i < SIDE; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

// The op harness measures errors against a tensor's largest value, which would hide those of a small row.
static void a_paired_product_is_as_exact_for_small_rows_as_for_large(void **state) {
    (void)state;
    static Square square;
    for (int row = 0; row < SIDE; row++)
        for (int i = 0; i < SIDE; i++) {
            const uint64_t place = (uint64_t)row * SIDE + (uint64_t)i;
            square.x[row][i] =
                row == ZERO_ROW ? 0 : (float)((random_unit(1, place) - 0.5) * pow(10, row % 23 - 14));
            square.weight[row][i] = (float)((random_unit(2, place) - 0.5) * pow(10, row % 9 - 5));
        }
    square.x[NAN_ROW][7] = NAN;
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        if (!isa_supported(isa))
            continue;
        multiply_in_pairs(isa, &square);
        for (int place = 0; place < SIDE * SIDE; place++) {
            const float *x = square.x[place / SIDE], *weight = square.weight[place % SIDE];
            const float found = square.y[place / SIDE][place % SIDE];
            assert_true(place / SIDE == NAN_ROW
                            ? isnan(found)
                            : fabs(found - dot(x, weight)) <=
                                  4 * FLT_EPSILON * sqrt(dot(x, x) * dot(weight, weight)));
        }
    }
}

int test_cpu(void) {
    const struct CMUnitTest cpu[] = {
        cmocka_unit_test(a_paired_product_is_as_exact_for_small_rows_as_for_large),
        cmocka_unit_test(every_thread_flushes_denormals),
        cmocka_unit_test(some_lanes_stop_at_the_end_of_memory),
        cmocka_unit_test(the_second_argument_wins_over_a_nan),
    };
    return cmocka_run_group_tests(cpu, NULL, NULL);
}
