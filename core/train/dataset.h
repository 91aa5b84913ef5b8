// What training needs of data. datasets/ provides it, and nothing here knows a file format.
#pragma once

#include "core/base/pool.h"
#include "core/ops/input.h"

typedef struct {
    Shape shape; // of a batch of one: [1, features], [1, time, features] or [1, H, W, C]
    DType dtype; // U8, which stands for 0..1, F32, or I32 tokens [1, time]
    bool planar; // an image's values lie in C, H, W order
    int targets; // F32 values to predict; 0 for I32 classes
    int labels;  // where each pixel or step has a class, their number; a negative class is none
    int longest; // where tokens are padded with -1, the most in any sample; the model may take more
} SampleFormat;

static inline int64_t input_bytes(const SampleFormat *format) {
    return shape_count(format->shape) * dtype_bytes(format->dtype);
}

static inline int64_t target_bytes(const SampleFormat *format) {
    return 4 * max64(format->targets + format->labels, 1);
}

enum { MOST_CLASSES = 100000, LONGEST_NAME = 3072 }; // of a class or a category, in bytes

enum { MOST_CONFUSED_CLASSES = 1000 }; // that get a confusion matrix

typedef enum { TASK_CLASSES, TASK_NUMBERS, TASK_PIXELS, TASK_TOKENS } Task;

typedef struct {
    const char **names;
    int count;
} Names;

typedef Names Classes;

// Numbered records on disk. It lives in the pool that it was opened with.
typedef struct Source Source;
struct Source {
    const char *name, *targets_name; // for messages
    int64_t count;
    SampleFormat format;
    Classes classes;                  // what its own class numbers mean; a missing label's name is empty
    const Classes *published_classes; // all of a known set's, in their official order; otherwise NULL

    // Either destination may be NULL. Safe to call from several threads at once.
    bool (*read)(const Source *source, Range records, void *inputs, void *targets);
    void (*close)(Source *source);

    // One record as training sees it, changed at random by the key. NULL where it sees them as they are.
    bool (*read_variant)(const Source *source, int64_t record, uint64_t key, void *input, void *target);

    // For a source that was checked as it went into the cache; otherwise zeros.
    uint64_t digest, state; // of its samples, and of the files that they came from
    int64_t prepared_bytes;
    bool (*former_digest)(const Source *source,
                          uint64_t *digest); // release 0.1.0's; NULL where it is the same

    bool is_streamed; // each record goes on from the one before, and LSTMs carry their state along
};

// Some of a source's records.
typedef struct {
    const Source *source;
    int64_t count;
    uint64_t *members;        // one bit for each record
    const int32_t *class_map; // from the source's classes to the model's; NULL for regression
} Split;

static inline bool split_has(const Split *split, int64_t record) {
    return split->members[record / 64] >> record % 64 & 1;
}

// Its first member; for a split of contiguous records, that and the count say all.
static inline int64_t split_first(const Split *split) {
    int64_t word = 0;
    while (!split->members[word])
        word++;
    return 64 * word + __builtin_ctzll(split->members[word]);
}

typedef struct {
    int count; // 0 leaves values as they are
    float *mean, *std;
} Normalisation;

typedef enum {
    COLUMN_IGNORED,
    COLUMN_ID,
    COLUMN_TARGET,
    COLUMN_NUMBER,
    COLUMN_CATEGORY,
    COLUMN_TEXT,
    COLUMN_ROLE_COUNT
} ColumnRole;

static inline bool column_is_input(ColumnRole role) {
    return role >= COLUMN_NUMBER;
}

typedef struct {
    const char *name;
    ColumnRole role;
    float fill;       // for a missing number
    Names categories; // each is one input; that of a missing value has the empty name
    int64_t missing;  // cells, while the table is open
} Column;

// The columns of the training table, in the order in which they become inputs.
typedef struct {
    Column *columns;
    int count; // 0 for other data
    bool has_header;
    Names targets;
} Columns;

static inline int64_t columns_features(const Columns *table) {
    int64_t features = 0;
    for (int i = 0; i < table->count; i++)
        features += table->columns[i].role == COLUMN_CATEGORY ? table->columns[i].categories.count
                                                              : table->columns[i].role == COLUMN_NUMBER;
    return features;
}

typedef enum { TOKENS_WORD, TOKENS_CHAR } TokenKind;

extern const char *const token_kinds[]; // as in the config

#define UNKNOWN_TOKEN "<unk>" // the first of any vocabulary
#define END_OF_LINE "<eos>"

// What was learned from the training data. A checkpoint keeps it, so other data is treated the same.
typedef struct {
    Shape shape;
    Classes classes;
    Normalisation inputs, targets;
    Columns table;
    bool from_bytes, from_planar; // how the training data held its samples

    Names vocabulary;
    TokenKind tokens;
    bool predicts_tokens; // so the classes are the vocabulary
    double unknown_share; // of the training split's tokens; not kept
} Preprocessing;

typedef struct {
    bool has_weights;
    Preprocessing preprocessing; // zeroed where the weights came without
} Inheritance;

typedef struct {
    Split train, val, test; // a count of 0 where absent
    Preprocessing preprocessing;
    Augmentation augmentation;
    bool crops; // the training source has variants
    bool shuffle, drop_last;
    bool has_streams;     // its sources are streamed
    uint64_t fingerprint; // of the training and validation data
} Dataset;

static inline int output_count(const Preprocessing *preprocessing) {
    return preprocessing->classes.count + preprocessing->targets.count;
}
