// A byte that picks the settings, JSON Lines to train on, and others to validate and predict with.
#include "tests/fuzz/fuzz.h"

static const struct {
    const char *keys, *loss;
} choices[] = {
    {"target: y, id: id, val: b.jsonl, on_error: skip", "cross_entropy"},
    {"target: y, text: t, val: 0", "cross_entropy"},
    {"target: tags, label_separator: comma, val: b.jsonl", "binary_cross_entropy"},
    {"target: box.depth, group: y, val: 0.3, on_error: skip", "mse"},
    {"target: x, window: 2, time: none, val: 0", "mse"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Pool pool = {0};
    Bytes rest = {data, size};
    const int choice = fuzz_choose(&rest, COUNT_OF(choices));
    fuzz_write(&pool, "a.jsonl", fuzz_next_part(&rest));
    fuzz_data(&pool, pool_format(&pool, "type: csv, path: a.jsonl, %s", choices[choice].keys),
              choices[choice].loss, fuzz_write(&pool, "b.jsonl", rest));
    pool_free(&pool);
    return 0;
}
