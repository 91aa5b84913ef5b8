// The safetensors format: a JSON header and raw tensors. Ours also carry a checksum of the whole file.
#pragma once

#include <jansson.h>

#include "core/base/file.h"
#include "core/base/hash.h"
#include "core/base/number.h"

enum { STORED_MAX_RANK = 8 };

typedef struct {
    const char *name, *dtype;
    NumberType type; // 0 bytes for a dtype that we cannot convert
    int rank;
    int64_t dims[STORED_MAX_RANK], count;
    int64_t offset; // in the file
} StoredTensor;

// A zeroed Safetensors is closed.
typedef struct {
    Pool pool;
    InputFile file;
    json_t *header;
    StoredTensor *tensors; // by name
    int count;
    bool has_checksum; // and it was right
} Safetensors;

// Checks the header against the file's size, and the checksum if there is one. It needs closing either way.
bool safetensors_open(Safetensors *stored, const char *path);
void safetensors_close(Safetensors *stored);

const StoredTensor *safetensors_find(const Safetensors *stored, const char *name);
bool safetensors_has_under(const Safetensors *stored, const char *name); // as in name_is_under
const char *safetensors_metadata(const Safetensors *stored, const char *key);

// Refuses a tensor of another shape, or one that is not floats.
bool safetensors_check_floats(const Safetensors *stored, const StoredTensor *tensor, int rank,
                              const int *dims);

// Some of a checked tensor's values, which must be finite.
bool safetensors_read_floats(const Safetensors *stored, const StoredTensor *tensor, Range range,
                             float *values);

// Declare every tensor, begin, append their bytes in the same order, and finish.
typedef struct {
    Hash hash;
    AtomicFile file;
    json_t *header;
    int64_t declared_bytes, checksum_offset;
    bool begun;
} SafetensorsWriter;

// Takes over `metadata`, a map of strings, which may be NULL after a failed allocation.
bool safetensors_create(SafetensorsWriter *writer, json_t *metadata);
bool safetensors_declare(SafetensorsWriter *writer, const char *name, int bytes_each, int rank,
                         const int *dims);
// Refuses what has been declared, if safetensors_open would refuse its header as too large.
bool safetensors_check_size(const SafetensorsWriter *writer);
bool safetensors_begin(SafetensorsWriter *writer, const char *path);
bool safetensors_append(SafetensorsWriter *writer, const void *data, int64_t bytes);
// Always ends a writer; publishes the file only if `written`.
bool safetensors_finish(SafetensorsWriter *writer, bool written);
