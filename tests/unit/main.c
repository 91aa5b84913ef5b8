// The unit tests: build/unit-tests [PATTERN | --quick]
#include "tests/unit/unit.h"

#include <string.h>

int main(int count, char **arguments) {
    // The ranks come first, because qemu 7 cannot start threads after a fork from a process that has some.
    static int (*const groups[])(void) = {test_ranks,    test_arrivals,      test_average_precision,
                                          test_base,     test_cpu,           test_decode,
                                          test_download, test_fusion,        test_gradients,
                                          test_graph,    test_ops,           test_reader,
                                          test_report,   test_table_threads, test_tables,
                                          test_unpack};
    int failures = 0;
    // For an emulator, it leaves out the tests that go through every op's samples.
    const bool quick = count > 1 && strcmp(arguments[1], "--quick") == 0;
    if (quick)
        cmocka_set_skip_filter("ops_write_only_*");
    else if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    for (int i = 0; i < COUNT_OF(groups); i++)
        if (!quick || (groups[i] != test_gradients && groups[i] != test_ops))
            failures += groups[i]();
    return failures != 0;
}
