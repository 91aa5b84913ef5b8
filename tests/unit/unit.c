#include "tests/unit/unit.h"

#include <stdlib.h>

void fail_with_error(const char *file, int line) {
    print_error("%s\n", error_last()->message);
    _fail(file, line);
    abort();
}

bool is_sanitized(void) {
    return getenv("TRAINER_SANITIZED") != NULL;
}

int run_for_op_types(const char *group, CMUnitTestFunction test, bool (*wanted)(const OpType *type)) {
    struct CMUnitTest tests[128];
    size_t count = 0;
    for (const OpType *const *type = op_types; *type; type++)
        if ((*type)->sample_count && (!wanted || wanted(*type)))
            tests[count++] = (struct CMUnitTest){(*type)->name, test, .initial_state = (void *)*type};
    return _cmocka_run_group_tests(group, tests, count, NULL, NULL);
}
