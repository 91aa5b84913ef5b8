// A byte that picks the settings, a table to train on, and a table to validate and predict with.
#include "tests/fuzz/fuzz.h"

static const struct {
    const char *keys;
    const char *loss;
} choices[] = {
    {"type: csv, target: y, val: 0"},
    {"type: csv, target: y, val: b.csv, on_error: skip"},
    {"type: csv, target: 1, val: b.csv"},
    {"type: csv, target: y, id: id, ignore: t, categorical: n, on_error: skip, val: 0.3"},
    {"type: csv, target: 1, separator: space, header: false, decimal: comma, val: 0"},
    {"type: csv, target: [n, x], val: b.csv, on_error: skip", "mse"},
    {"type: csv, target: x, window: 2, val: 0", "mse"},
    {"type: csv, target: x, window: 2, forecast: 2, group: y, val: b.csv, on_error: skip", "mse"},
    {"type: csv, target: x, window: 1, time: n, val: 0.3, on_error: skip", "mse"},
    {"type: csv, target: y, quote: none, missing: [a, 1], encoding: cp1251, val: b.csv"},
    {"type: csv, target: y, text: t, tokens: {lowercase: true, punctuation: true}, val: b.csv"},
    {"type: csv, target: y, text: t, context: 4, val: b.csv, on_error: skip"},
    {"type: csv, target: x, text: t, tokens: char, vocabulary: 9, val: 0", "mse"},
    {"type: text, context: 4, val: b.csv"},
    {"type: csv, target: t, label_separator: space, weight: n, val: b.csv, on_error: skip",
     "binary_cross_entropy"},
    {"type: csv, target: [n, x], val: 0, on_error: skip", "{type: binary_cross_entropy, missing: ignore}"},
    {"type: csv, target: [n, x], val: 0, on_error: skip", "{class_weights: balanced}"},
    {"type: csv, target: y, group: [n, t], id: id, val: 0.3, on_error: skip"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Pool pool = {0};
    Bytes rest = {data, size};
    int choice = fuzz_choose(&rest, COUNT_OF(choices));
    fuzz_write(&pool, "a.csv", fuzz_next_part(&rest));
    fuzz_data(&pool, pool_format(&pool, "path: a.csv, %s", choices[choice].keys),
              choices[choice].loss ? choices[choice].loss : "cross_entropy",
              fuzz_write(&pool, "b.csv", rest));
    pool_free(&pool);
    return 0;
}
