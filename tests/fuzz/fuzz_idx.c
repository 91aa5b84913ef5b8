// A byte that picks the loss, then MNIST's files of labels and of images, packed or not.
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Pool pool = {0};
    Bytes rest = {data, size};
    const char *loss = fuzz_choose(&rest, 2) ? "mse" : "cross_entropy";
    fuzz_write(&pool, "train-labels-idx1-ubyte", fuzz_next_part(&rest));
    fuzz_data(&pool, "type: mnist, path: ., val: 0.3", loss,
              fuzz_write(&pool, "train-images-idx3-ubyte", rest));
    pool_free(&pool);
    return 0;
}
