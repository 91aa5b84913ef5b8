// The unit tests: build/unit-tests [PATTERN]
#include "tests/unit/unit.h"

int main(int count, char **arguments) {
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    int failures = test_base() + test_ops() + test_gradients() + test_graph() + test_reader();
    failures += test_report() + test_download() + test_decode() + test_tables();
    failures += test_ranks();
    return failures != 0;
}
