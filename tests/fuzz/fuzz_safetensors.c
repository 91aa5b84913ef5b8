// A whole file; or else a checkpoint's config, its preprocessing, and samples to predict. Either way the
// checksum is made right, or no change would get past it.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/trained.h"
#include "tests/fuzz/fuzz.h"

static Bytes with_checksum(Pool *pool, Bytes file) {
    enum { DIGITS = 16 };
    static const char marker[] = "\"checksum\":\"xxh3:";
    uint8_t *copy = pool_copy(pool, file.data, file.size),
            *found = memmem(copy, file.size, marker, strlen(marker));
    if (found && found + strlen(marker) + DIGITS <= copy + file.size) {
        memset(found + strlen(marker), '0', DIGITS);
        memcpy(found + strlen(marker), pool_format(pool, "%016" PRIx64, hash_of(copy, file.size)), DIGITS);
    }
    return (Bytes){copy, file.size};
}

// The parts stay plain text in the input, where a change need not keep a header's length and escapes right.
static Bytes without_tensors(Pool *pool, Bytes config, Bytes preprocessing) {
    json_t *header =
        json_pack("{s:{s:s, s:s, s:s, s:s%, s:s%}}", "__metadata__", "checksum", "xxh3:0000000000000000",
                  "format_version", "1", "data_fingerprint", "0", "config", config.data, config.size,
                  "preprocessing", preprocessing.data, preprocessing.size);
    uint64_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    uint8_t *file = POOL_NEW(pool, uint8_t, sizeof length + length);
    memcpy(file, &length, sizeof length);
    json_dumpb(header, (char *)file + sizeof length, length, JSON_COMPACT);
    json_decref(header);
    return (Bytes){file, sizeof length + length};
}

static void read_tensors(Pool *pool, const Safetensors *stored) {
    for (int i = 0; i < stored->count; i++) {
        const StoredTensor *tensor = &stored->tensors[i];
        int64_t bytes = tensor->count * tensor->type.bytes;
        fuzz_require(safetensors_find(stored, tensor->name) == tensor &&
                         input_read(&stored->file, tensor->offset, POOL_NEW(pool, char, bytes), bytes),
                     "tensors that lie in the file");
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Pool pool = {0};
    Bytes rest = {data, size}, file = fuzz_next_part(&rest);
    if (rest.size)
        file = without_tensors(&pool, file, fuzz_next_part(&rest));
    const char *path = fuzz_write(&pool, "last.safetensors", with_checksum(&pool, file));
    const Invocation invocation = {&pool, .command = &(Command){"predict"}, .operands = &path};
    Job job = {0};
    Checkpoint checkpoint = {0};
    if (fuzz_accepted(trained_open(&job, &checkpoint, &invocation, false))) {
        read_tensors(&pool, &checkpoint.stored);
        checkpoint_inheritance(&checkpoint, NULL);
        fuzz_accepted(checkpoint_read_progress(&checkpoint, &(Progress){0}));
        fuzz_accepted(job_build(&job) && weights_check(&job.engine.network.model, &checkpoint.stored, NULL));
        fuzz_predict(&job, fuzz_write(&pool, "samples", rest));
    }
    checkpoint_close(&checkpoint);
    job_close(&job);
    pool_free(&pool);
    return 0;
}
