// The unit tests: build/unit-tests [PATTERN]
#include "tests/unit/unit.h"

int main(int count, char **arguments) {
    static int (*const groups[])(void) = {test_arrivals, test_average_precision,
                                          test_base,     test_decode,
                                          test_download, test_gradients,
                                          test_graph,    test_ops,
                                          test_ranks,    test_reader,
                                          test_report,   test_table_threads,
                                          test_tables,   test_unpack};
    int failures = 0;
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    for (int i = 0; i < COUNT_OF(groups); i++)
        failures += groups[i]();
    return failures != 0;
}
