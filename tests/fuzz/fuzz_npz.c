// A byte that picks the settings, an archive of arrays to train on, and one to validate and predict with.
#include "tests/fuzz/fuzz.h"

static const char *const choices[] = {"val: b.npz", "val: 0, inputs: [x], labels: y, weight: w",
                                      "val: 0.3, inputs: [x, z], on_error: skip"};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Pool pool = {0};
    Bytes rest = {data, size};
    const int choice = fuzz_choose(&rest, COUNT_OF(choices));
    fuzz_write(&pool, "a.npz", fuzz_next_part(&rest));
    fuzz_data(&pool, pool_format(&pool, "type: npy, path: a.npz, %s", choices[choice]), "cross_entropy",
              fuzz_write(&pool, "b.npz", rest));
    pool_free(&pool);
    return 0;
}
