// The unit tests: build/unit-tests [PATTERN]
#include "tests/unit/unit.h"

int main(int count, char **arguments) {
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return test_base() + test_ops() + test_gradients() + test_graph() + test_reader() + test_download() +
               test_decode() !=
           0;
}
