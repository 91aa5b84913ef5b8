#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/file.h"
#include "datasets/live/arrivals.h"

enum { FILES = 6 };

static const char *path_of(Pool *pool, const char *folder, int number) {
    return pool_format(pool, "%s/%d.npz", folder, number);
}

static int count_next(Arrivals *arrivals, Pool *pool, ArrivalList *list) {
    arrivals->next_listing = 0;
    assert_ok(arrivals_next(arrivals, pool, 0, list));
    return list->count;
}

static void check_each_comes_once(bool polls) {
    char folder[] = "/tmp/trainer-XXXXXX";
    Pool pool = {0};
    ArrivalList list;
    Arrivals arrivals = {.folder = mkdtemp(folder), .polls = polls};
    assert_ok(arrivals.folder && file_replace(path_of(&pool, folder, 0), "") &&
              arrivals_open(&arrivals, &pool, &list));
    assert_int_equal(list.count, 1);
    for (int number = 1; number < FILES; number++) {
        assert_ok(file_replace(path_of(&pool, folder, number), ""));
        assert_int_equal(count_next(&arrivals, &pool, &list), 1);
        assert_int_equal(strtol(list.items->name, NULL, 10), number);
        assert_int_equal(count_next(&arrivals, &pool, &list), 0);
    }
    assert_int_equal(rename(path_of(&pool, folder, 0), path_of(&pool, folder, FILES)), 0);
    assert_int_equal(count_next(&arrivals, &pool, &list), 0);
    assert_ok(file_replace(path_of(&pool, folder, 1), "other content"));
    assert_int_equal(count_next(&arrivals, &pool, &list), 1);
    for (int number = 1; number <= FILES; number++)
        assert_int_equal(remove(path_of(&pool, folder, number)), 0);
    assert_int_equal(rmdir(folder), 0);
    assert_int_equal(count_next(&arrivals, &pool, &list), 0);
    arrivals_close(&arrivals);
    pool_free(&pool);
}

static void a_watched_folder_gives_each_file_once(void **state) {
    (void)state;
    check_each_comes_once(false);
}

static void so_does_one_that_is_listed_again_and_again(void **state) {
    (void)state;
    check_each_comes_once(true);
}

int test_arrivals(void) {
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_watched_folder_gives_each_file_once),
        cmocka_unit_test(so_does_one_that_is_listed_again_and_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
