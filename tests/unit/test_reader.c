// The order of an epoch, for data that fits one window, data in blocks, and records read one by one.
#include "tests/unit/unit.h"

#include <string.h>

#include "core/loader/reader.h"
#include "datasets/dataset/split.h"

enum { CLASSES = 4 };

static const struct {
    int64_t count;
    int record_bytes;
} sizes[] = {{1, 8}, {1003, 8}, {150001, 200}, {4001, 3072}, {1200, 9000}};

// Each record starts with its own number, and the records are sorted by class.
static bool read_numbered(const Source *source, Range records, void *const *to) {
    for (int64_t record = records.begin; record < records.end; record++) {
        if (to[0])
            memcpy((char *)to[0] + (record - records.begin) * field_bytes(source->schema.fields), &record,
                   sizeof record);
        if (to[1])
            ((int32_t *)to[1])[record - records.begin] = (int32_t)(record * CLASSES / source->count);
    }
    return true;
}

typedef struct {
    Pool pool;
    Source source;
    Split train, val;
} Fixture;

static void open_fixture(Fixture *fixture, int size) {
    static const int32_t same_classes[CLASSES] = {0, 1, 2, 3};
    const Field input = {.shape = DIMS(1, sizes[size].record_bytes), .dtype = DTYPE_U8},
                class = {.shape = DIMS(1), .dtype = DTYPE_I32, .codec = {CODEC_CATEGORIES, {NULL, CLASSES}}};
    *fixture = (Fixture){.source = {.name = "numbered",
                                    .count = sizes[size].count,
                                    .schema = schema_of_pair(input, class),
                                    .read = read_numbered}};
    assert_ok(split_whole(&fixture->pool, &fixture->source, &fixture->train));
    fixture->train.class_maps[0] = same_classes;
    assert_ok(split_off(&fixture->pool, &fixture->train, sizes[size].count / 5, 1, &fixture->val));
}

// The record numbers of an epoch from `position` on.
static const int64_t *read_epoch(Fixture *fixture, bool shuffle, uint64_t key, int64_t position) {
    Reader reader;
    int64_t *numbers = POOL_NEW(&fixture->pool, int64_t, fixture->train.count);
    char *input = POOL_NEW(&fixture->pool, char, field_bytes(fixture->source.schema.fields));
    assert_ok(numbers && input && reader_open(&fixture->pool, &reader, &fixture->train, shuffle, 0, 1) &&
              reader_seek(&reader, key, position));
    for (int64_t i = position; i < fixture->train.count; i++) {
        int32_t label = 0;
        assert_ok(reader_take(&reader, 1, (void *[]){input, &label}, &numbers[i]));
        assert_memory_equal(&numbers[i], input, sizeof *numbers);
        assert_int_equal(label, numbers[i] * CLASSES / fixture->source.count);
    }
    return numbers;
}

static void an_epoch_has_each_member_once(void **state) {
    (void)state;
    for (int size = 0; size < COUNT_OF(sizes); size++) {
        Fixture fixture;
        open_fixture(&fixture, size);
        const int64_t *shuffled = read_epoch(&fixture, true, 5, 0),
                      *plain = read_epoch(&fixture, false, 5, 0);
        bool *seen = POOL_NEW(&fixture.pool, bool, fixture.source.count);
        assert_ok(seen);
        for (int64_t i = 0; i < fixture.train.count; i++) {
            assert_true(split_has(&fixture.train, shuffled[i]) && !split_has(&fixture.val, shuffled[i]) &&
                        !seen[shuffled[i]]);
            seen[shuffled[i]] = true;
            assert_true(split_has(&fixture.train, plain[i]) && (i == 0 || plain[i] > plain[i - 1]));
        }
        pool_free(&fixture.pool);
    }
}

static void seeking_lands_where_reading_would(void **state) {
    (void)state;
    for (int size = 1; size < COUNT_OF(sizes); size++) {
        Fixture fixture;
        open_fixture(&fixture, size);
        int64_t count = fixture.train.count, positions[] = {1, count / 3, count - 1};
        for (int shuffle = 0; shuffle < 2; shuffle++) {
            const int64_t *whole = read_epoch(&fixture, shuffle, 9, 0);
            for (const int64_t *at = positions; at < positions + COUNT_OF(positions); at++)
                assert_memory_equal(read_epoch(&fixture, shuffle, 9, *at) + *at, whole + *at,
                                    (size_t)(count - *at) * sizeof *whole);
        }
        pool_free(&fixture.pool);
    }
}

// As a rank does, with others' shares that are empty, short, and longer than a window.
static void skipping_lands_where_reading_would(void **state) {
    (void)state;
    static const int64_t gaps[] = {0, 1, 63, 2, 700, 5, 40000};
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        Fixture fixture;
        Reader reader;
        open_fixture(&fixture, i / 2);
        const int64_t *expected = read_epoch(&fixture, i % 2, 7, 0), count = fixture.train.count;
        char *input = POOL_NEW(&fixture.pool, char, field_bytes(fixture.source.schema.fields));
        assert_ok(input && reader_open(&fixture.pool, &reader, &fixture.train, i % 2, 0, 1) &&
                  reader_seek(&reader, 7, 0));
        for (int64_t position = 0, turn = 0, found = 0; position < count; turn++) {
            assert_ok(reader_take(&reader, 1, (void *[]){input, &(int32_t){0}}, NULL));
            memcpy(&found, input, sizeof found);
            assert_int_equal(found, expected[position++]);
            int64_t gap = min64(gaps[turn % COUNT_OF(gaps)], count - position);
            assert_ok(reader_skip(&reader, gap));
            position += gap;
        }
        pool_free(&fixture.pool);
    }
}

static void threads_take_the_batches_that_one_does(void **state) {
    (void)state;
    enum { BATCH = 700 };
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        Fixture fixture;
        Reader reader;
        open_fixture(&fixture, i / 2);
        const int64_t *expected = read_epoch(&fixture, i % 2, 7, 0), count = fixture.train.count,
                      size = field_bytes(fixture.source.schema.fields);
        char *inputs = POOL_NEW(&fixture.pool, char, (BATCH * size));
        assert_ok(inputs && reader_open(&fixture.pool, &reader, &fixture.train, i % 2, 0, 3) &&
                  reader_seek(&reader, 7, 0));
        for (int64_t first = 0; first < count; first += BATCH) {
            const int64_t some = min64(BATCH, count - first);
            int64_t numbers[BATCH];
            int32_t labels[BATCH];
            assert_ok(reader_take(&reader, some, (void *[]){inputs, labels}, numbers));
            assert_memory_equal(numbers, expected + first, (size_t)some * sizeof *numbers);
            for (int64_t sample = 0; sample < some; sample++) {
                assert_memory_equal(inputs + sample * size, &numbers[sample], sizeof *numbers);
                assert_int_equal(labels[sample], numbers[sample] * CLASSES / fixture.source.count);
            }
        }
        pool_free(&fixture.pool);
    }
}

static bool read_first_half(const Source *source, Range records, void *const *to) {
    return records.end <= source->count / 2 ? read_numbered(source, records, to) : refuse("it is cut short");
}

static void a_failure_on_any_thread_gives_its_error(void **state) {
    (void)state;
    enum { BATCH = 100 };
    for (int size = 0; size < COUNT_OF(sizes); size++) {
        Fixture fixture;
        Reader reader;
        open_fixture(&fixture, size);
        fixture.source.read = read_first_half;
        assert_ok(reader_open(&fixture.pool, &reader, &fixture.train, true, 0, 3) &&
                  reader_seek(&reader, 7, 0));
        *error_last() = (Error){0};
        assert_false(reader_take(&reader, min64(BATCH, fixture.train.count),
                                 (void *[]){NULL, (int32_t[BATCH]){0}}, NULL));
        assert_string_equal(error_last()->message, "it is cut short");
        pool_free(&fixture.pool);
    }
}

static void sorted_data_gives_mixed_batches_anew_each_epoch(void **state) {
    (void)state;
    enum { BATCH = 128 };
    for (int size = 1; size < COUNT_OF(sizes); size++) {
        Fixture fixture;
        open_fixture(&fixture, size);
        const int64_t *order = read_epoch(&fixture, true, 1, 0), *other = read_epoch(&fixture, true, 2, 0);
        assert_memory_not_equal(order, other, BATCH * sizeof *order);
        for (int64_t start = 0; start + BATCH <= fixture.train.count; start += BATCH) {
            int counts[CLASSES] = {0};
            for (int64_t i = start; i < start + BATCH; i++)
                counts[order[i] * CLASSES / fixture.source.count]++;
            for (int k = 0; k < CLASSES; k++) // 32 are expected, give or take 5
                assert_in_range(counts[k], 10, 60);
        }
        pool_free(&fixture.pool);
    }
}

int test_reader(void) {
    const struct CMUnitTest reader[] = {
        cmocka_unit_test(an_epoch_has_each_member_once),
        cmocka_unit_test(seeking_lands_where_reading_would),
        cmocka_unit_test(skipping_lands_where_reading_would),
        cmocka_unit_test(threads_take_the_batches_that_one_does),
        cmocka_unit_test(a_failure_on_any_thread_gives_its_error),
        cmocka_unit_test(sorted_data_gives_mixed_batches_anew_each_epoch),
    };
    return cmocka_run_group_tests(reader, NULL, NULL);
}
