// Stands in for libFuzzer where there is none: it gives a target each file that is named.
#include "tests/fuzz/fuzz.h"

int main(int count, char **arguments) {
    LLVMFuzzerInitialize(&count, &arguments);
    fuzz_require(count > 1, "some files");
    for (int i = 1; i < count; i++) {
        Pool pool = {0};
        int64_t bytes = 0;
        const char *content = file_read_all(&pool, arguments[i], 1 << 20, &bytes);
        fuzz_require(content != NULL, "a file that can be read");
        LLVMFuzzerTestOneInput((const uint8_t *)content, (size_t)bytes);
        pool_free(&pool);
    }
    return 0;
}
