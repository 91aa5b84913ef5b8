#include "core/store/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/json.h"
#include "core/base/text.h"

enum { MAX_HEADER_BYTES = 100 << 20, LENGTH_BYTES = 8, CHECKSUM_DIGITS = 16, PIECE = 1 << 18 };

// The checksum covers every byte of the file, with its own digits taken as zeros. Quotes inside JSON
// strings are escaped, so this text can stand nowhere else in a header.
static const char checksum_marker[] = "\"checksum\":\"xxh3:";

static const struct {
    const char *name;
    NumberType type;
} dtypes[] = {
    {"F32", {NUMBER_FLOAT, 4}},   {"F64", {NUMBER_FLOAT, 8}},  {"F16", {NUMBER_FLOAT, 2}},
    {"BF16", {NUMBER_BFLOAT, 2}}, {"I64", {NUMBER_SIGNED, 8}}, {"I32", {NUMBER_SIGNED, 4}},
};

static bool read_entry(const Safetensors *stored, int64_t data_start, json_t *entry, StoredTensor *tensor) {
    const json_t *shape = json_object_get(entry, "shape");
    json_int_t begin = 0, end = 0;
    tensor->dtype = json_string_value(json_object_get(entry, "dtype")); // unpacking an object needs memory
    if (!tensor->dtype || json_unpack(json_object_get(entry, "data_offsets"), "[II!]", &begin, &end) != 0 ||
        !json_is_array(shape) || json_array_size(shape) > STORED_MAX_RANK || begin < 0 || end < begin)
        return refuse("its entry for '%.200s' is malformed", tensor->name);
    if (end > stored->file.bytes - data_start)
        return refuse("it is cut short: '%.200s' lies past its end", tensor->name);
    tensor->offset = data_start + begin;
    tensor->count = 1;
    for (; tensor->rank < (int)json_array_size(shape); tensor->rank++) {
        const json_t *size = json_array_get(shape, (size_t)tensor->rank);
        tensor->dims[tensor->rank] = json_integer_value(size);
        if (!json_is_integer(size) || json_integer_value(size) < 0 ||
            __builtin_mul_overflow(tensor->count, json_integer_value(size), &tensor->count) ||
            tensor->count > INT32_MAX)
            return refuse("the shape of '%.200s' is malformed, or past the limit of 2^31 elements",
                          tensor->name);
    }
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        if (strcmp(tensor->dtype, dtypes[i].name) == 0)
            tensor->type = dtypes[i].type;
    return !tensor->type.bytes || tensor->count * tensor->type.bytes == end - begin ||
           refuse("the shape of '%.200s' does not match its size", tensor->name);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const StoredTensor *)a)->name, ((const StoredTensor *)b)->name);
}

static bool check_header_bytes(uint64_t bytes) {
    return bytes <= MAX_HEADER_BYTES || refuse("its header is past the limit of 100 MB");
}

// Parsed, each value takes hundreds of bytes. Those inside strings count too, since the metadata holds JSON.
static bool check_header_values(const char *text, int64_t bytes) {
    enum { MOST_VALUES = 1 << 21 }; // the largest model needs half of this
    int64_t values = 0;
    for (int64_t i = 0; i < bytes; i++)
        values += text[i] == ',' || text[i] == '[' || text[i] == '{';
    return values <= MOST_VALUES ||
           refuse("its header is past the limit of %s values", format_count(MOST_VALUES).text);
}

static bool read_entries(Safetensors *stored, const char *text, int64_t bytes) {
    if (!check_header_values(text, bytes))
        return false;
    stored->header = json_parse(text, (size_t)bytes, JSON_REJECT_DUPLICATES);
    if (!stored->header && error_last()->kind == ERROR_SYSTEM)
        return false;
    if (!json_is_object(stored->header))
        return refuse("its header is damaged: %s",
                      stored->header ? "not a JSON object" : error_last()->message);
    stored->tensors = POOL_NEW(&stored->pool, StoredTensor, json_object_size(stored->header));
    if (!stored->tensors)
        return false;
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach(stored->header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        stored->tensors[stored->count].name = name;
        if (!read_entry(stored, LENGTH_BYTES + bytes, entry, &stored->tensors[stored->count++]))
            return false;
    }
    qsort(stored->tensors, (size_t)stored->count, sizeof *stored->tensors, by_name);
    return true;
}

static bool verify_checksum(Safetensors *stored, char *header, int64_t bytes) {
    char *digits = strstr(header, checksum_marker), found[CHECKSUM_DIGITS + 1], expected[CHECKSUM_DIGITS + 1];
    if (!digits)
        return true;
    digits += strlen(checksum_marker);
    snprintf(expected, sizeof expected, "%s", digits);
    memset(digits, '0', strlen(expected));
    char *piece = POOL_NEW(&stored->pool, char, PIECE);
    Hash hash;
    hash_start(&hash);
    hash_add(&hash, &bytes, LENGTH_BYTES);
    hash_add(&hash, header, (size_t)bytes);
    for (int64_t offset = LENGTH_BYTES + bytes; offset < stored->file.bytes; offset += PIECE) {
        int64_t size = min64(PIECE, stored->file.bytes - offset);
        if (!piece || !input_read(&stored->file, offset, piece, size))
            return false;
        hash_add(&hash, piece, (size_t)size);
    }
    snprintf(found, sizeof found, "%016" PRIx64, hash_value(&hash));
    stored->has_checksum = strcmp(found, expected) == 0;
    return stored->has_checksum || refuse("it is damaged: the checksum does not match the contents");
}

static bool read_header(Safetensors *stored) {
    char start[LENGTH_BYTES + 1] = {0};
    uint64_t bytes = 0;
    if (stored->file.bytes <= LENGTH_BYTES)
        return refuse("it is %s", stored->file.bytes ? "cut short" : "empty");
    if (!input_read(&stored->file, 0, start, sizeof start))
        return false;
    memcpy(&bytes, start, LENGTH_BYTES);
    if (start[LENGTH_BYTES] != '{')
        return refuse("it is not a safetensors file%s",
                      memcmp(start, "PK", 2) == 0 ? "; save PyTorch weights with safetensors.torch.save_file"
                                                  : "");
    if (!check_header_bytes(bytes))
        return false;
    if ((int64_t)bytes > stored->file.bytes - LENGTH_BYTES)
        return refuse("it is cut short inside its header");
    char *header = POOL_NEW(&stored->pool, char, bytes + 1);
    return header && input_read(&stored->file, LENGTH_BYTES, header, (int64_t)bytes) &&
           read_entries(stored, header, (int64_t)bytes) && verify_checksum(stored, header, (int64_t)bytes);
}

bool safetensors_open(Safetensors *stored, const char *path) {
    *stored = (Safetensors){0};
    if (!input_open(&stored->file, path))
        return false;
    if (read_header(stored))
        return true;
    error_prepend("cannot use %s: ", path);
    return false;
}

void safetensors_close(Safetensors *stored) {
    input_close(&stored->file);
    json_decref(stored->header);
    pool_free(&stored->pool);
    *stored = (Safetensors){0};
}

const StoredTensor *safetensors_find(const Safetensors *stored, const char *name) {
    return bsearch(&(StoredTensor){name}, stored->tensors, (size_t)stored->count, sizeof *stored->tensors,
                   by_name);
}

bool safetensors_has_under(const Safetensors *stored, const char *name) {
    for (int i = 0; i < stored->count; i++)
        if (name_is_under(stored->tensors[i].name, name))
            return true;
    return false;
}

const char *safetensors_metadata(const Safetensors *stored, const char *key) {
    return json_string_value(json_object_get(json_object_get(stored->header, "__metadata__"), key));
}

typedef struct {
    char text[STORED_MAX_RANK * 21 + 1];
} DimsText;

static void append_dim(DimsText *dims, int64_t size) {
    const size_t used = strlen(dims->text);
    snprintf(dims->text + used, sizeof dims->text - used, "%s%" PRId64, used ? "x" : "", size);
}

bool safetensors_check_floats(const Safetensors *stored, const StoredTensor *tensor, int rank,
                              const int *dims) {
    DimsText found = {""}, wanted = {""};
    for (int axis = 0; axis < tensor->rank; axis++)
        append_dim(&found, tensor->dims[axis]);
    for (int axis = 0; axis < rank; axis++)
        append_dim(&wanted, dims[axis]);
    if (strcmp(found.text, wanted.text) != 0)
        return refuse("%s has '%s' as %s, but the model needs %s", stored->file.path, tensor->name,
                      tensor->rank ? found.text : "one number", wanted.text);
    return (tensor->type.bytes && tensor->type.kind <= NUMBER_BFLOAT) ||
           refuse("%s has '%s' as %.20s; expected F32, F16, BF16 or F64", stored->file.path, tensor->name,
                  tensor->dtype);
}

bool safetensors_read_floats(const Safetensors *stored, const StoredTensor *tensor, Range range,
                             float *values) {
    double raw[1 << 13];
    const int64_t each = tensor->type.bytes, piece = (int64_t)sizeof raw / each;
    for (int64_t first = range.begin; first < range.end; first += piece, values += piece) {
        const int64_t count = min64(piece, range.end - first);
        if (!input_read(&stored->file, tensor->offset + first * each, raw, count * each))
            return false;
        numbers_to_floats(tensor->type, raw, values, count);
        if (first_not_finite(values, count) >= 0)
            return refuse("%s has values that are not finite in '%s'", stored->file.path, tensor->name);
    }
    return true;
}

bool safetensors_create(SafetensorsWriter *writer, json_t *metadata) {
    *writer = (SafetensorsWriter){.header = json_pack("{s:o}", "__metadata__", metadata)};
    hash_start(&writer->hash);
    return (writer->header &&
            json_object_set_new(metadata, "checksum", json_string("xxh3:0000000000000000")) == 0) ||
           fail("out of memory");
}

bool safetensors_declare(SafetensorsWriter *writer, const char *name, int bytes_each, int rank,
                         const int *dims) {
    json_t *shape = json_array();
    int64_t begin = writer->declared_bytes, bytes = bytes_each;
    bool ok = true;
    for (int axis = 0; axis < rank; axis++) {
        ok = ok && json_array_append_new(shape, json_integer(dims[axis])) == 0;
        bytes *= dims[axis];
    }
    writer->declared_bytes += bytes;
    json_t *entry = json_pack("{s:s, s:o, s:[II]}", "dtype", bytes_each == 8 ? "F64" : "F32", "shape", shape,
                              "data_offsets", (json_int_t)begin, (json_int_t)writer->declared_bytes);
    return (json_object_set_new(writer->header, name, entry) == 0 && ok) || fail("out of memory");
}

bool safetensors_check_size(const SafetensorsWriter *writer) {
    char *text = json_print(writer->header, JSON_COMPACT);
    const int64_t length = text ? (int64_t)strlen(text) : 0;
    const bool ok = text && check_header_bytes((uint64_t)round_up(length, LENGTH_BYTES)) &&
                    check_header_values(text, length);
    free(text);
    return ok;
}

bool safetensors_begin(SafetensorsWriter *writer, const char *path) {
    char *text = json_print(writer->header, JSON_COMPACT);
    if (!text)
        return false;
    int64_t length = (int64_t)strlen(text), padded = round_up(length, LENGTH_BYTES);
    writer->checksum_offset =
        LENGTH_BYTES + (strstr(text, checksum_marker) - text) + (int64_t)strlen(checksum_marker);
    writer->begun = atomic_open(&writer->file, path);
    bool ok = writer->begun && safetensors_append(writer, &padded, LENGTH_BYTES) &&
              safetensors_append(writer, text, length) &&
              safetensors_append(writer, "        ", padded - length);
    free(text);
    return ok;
}

bool safetensors_append(SafetensorsWriter *writer, const void *data, int64_t bytes) {
    hash_add(&writer->hash, data, (size_t)bytes);
    return atomic_append(&writer->file, data, bytes);
}

bool safetensors_finish(SafetensorsWriter *writer, bool written) {
    char digits[CHECKSUM_DIGITS + 1];
    snprintf(digits, sizeof digits, "%016" PRIx64, hash_value(&writer->hash));
    json_decref(writer->header);
    AtomicFile *file = &writer->file;
    return writer->begun &&
           atomic_finish(file, written && file_write(file->descriptor, file->path, writer->checksum_offset,
                                                     digits, CHECKSUM_DIGITS));
}
