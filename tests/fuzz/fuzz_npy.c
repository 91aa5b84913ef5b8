// A byte that picks the settings, then the arrays of inputs, of labels, and of samples to predict.
#include "tests/fuzz/fuzz.h"

static const char *const choices[] = {"val: 0", "val: 0.3, on_error: skip", "val: 0, layout: nchw",
                                      "val: 0, window: 2"};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Pool pool = {0};
    Bytes rest = {data, size};
    int choice = fuzz_choose(&rest, 2 * COUNT_OF(choices));
    fuzz_write(&pool, "x.npy", fuzz_next_part(&rest));
    fuzz_write(&pool, "y.npy", fuzz_next_part(&rest));
    fuzz_data(&pool, pool_format(&pool, "type: npy, path: x.npy, labels: y.npy, %s", choices[choice / 2]),
              choice % 2 ? "mse" : "cross_entropy", fuzz_write(&pool, "new.npy", rest));
    pool_free(&pool);
    return 0;
}
